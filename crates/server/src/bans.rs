//! Keeping the operator's bans unlisted.
//!
//! Whatever shows the tokens that were not chosen would show what was banned. The engine refuses the
//! request fields that do; whole routes that do are refused here.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;

use crate::app::App;
use crate::error::{ApiError, ApiResult};

pub(crate) async fn refuse_inspection(
    State(app): State<Arc<App>>,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    if !app.models.bans.is_empty() {
        let option = (app.spell)("ban_file");
        let message =
            format!("the explorer and /v1/inspect are off on this server, which was started with {option}");
        return Err(ApiError::new(StatusCode::FORBIDDEN, "inspection_off", message));
    }
    Ok(next.run(request).await)
}
