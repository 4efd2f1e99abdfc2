//! How replies and steps are drawn, for the commands that share them.

mod causes;
mod delivered;
mod distribution;
mod findings;
mod heat;
mod prompt;
mod reply;
mod sources;
mod steps;
mod summary;

pub use causes::causes;
pub use delivered::{Delivered, show_prompt};
pub use distribution::distribution;
pub use findings::describe_findings;
pub use heat::ColorBy;
pub use prompt::marked_prompt;
pub use reply::ReplyPrinter;
pub use sources::{citations, passages};
pub use steps::{print_details, steps_table};
pub use summary::{mention_fallback, needs_attention, summarize};
