//! Writes a JSON response as it is read, so that a large one is never held as text.

use std::convert::Infallible;
use std::io::{self, BufWriter, Write};

use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use pellucid_engine::Account;
use serde::Serialize;
use tokio::sync::mpsc;

use crate::error::{ApiError, ApiResult};
use crate::routes::JSON;

/// A response up to this size is sent whole, with its length.
const WHOLE_BYTES: usize = 1 << 20;
const PIECE_BYTES: usize = 64 << 10;

/// The response for `value`, which holds `account` until its last byte has gone. This blocks for a moment.
pub(crate) fn json(value: impl Serialize + Send + 'static, account: Account) -> ApiResult<Response> {
    let mut whole = Whole { bytes: Vec::new(), _account: account };
    let body = match serde_json::to_writer(&mut whole, &value) {
        Ok(()) => Body::from(Bytes::from_owner(whole)),
        Err(error) if error.is_io() => in_pieces(value, whole._account)?,
        Err(_) => return Err(ApiError::internal()),
    };
    Ok(([(header::CONTENT_TYPE, JSON)], body).into_response())
}

/// The writer waits for its reader, so it has a thread of its own, and takes none from a lane.
fn in_pieces(value: impl Serialize + Send + 'static, account: Account) -> ApiResult<Body> {
    let (sender, mut pieces) = mpsc::channel(2);
    let write = move || {
        let mut writer = BufWriter::with_capacity(PIECE_BYTES, Pieces(sender));
        // It fails only if the client has left.
        let _ = serde_json::to_writer(&mut writer, &value);
        drop((value, account));
    };
    std::thread::Builder::new()
        .name("pellucid-json".into())
        .spawn(write)
        .map_err(|_| ApiError::internal())?;
    Ok(Body::from_stream(stream::poll_fn(move |context| pieces.poll_recv(context))))
}

struct Whole {
    bytes: Vec<u8>,
    _account: Account,
}

impl AsRef<[u8]> for Whole {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Write for Whole {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + bytes.len() > WHOLE_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Pieces(mpsc::Sender<Result<Bytes, Infallible>>);

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
        self.0.blocking_send(Ok(Bytes::copy_from_slice(piece))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
