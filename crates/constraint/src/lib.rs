//! Schemas, grammars and bans. This crate is internal to pellucid.
//!
//! A [`Compiler`] belongs to a model. It turns a [`Spec`] into a [`Constraint`], which any number of replies
//! can share, as they can a [`BanList`]. Each reply has one [`Guard`], which decides what may come next.
//! Constraints and bans sit behind one type because they cannot be kept apart: a ban rewinds the parser, and
//! the ending that closes a JSON value in time has to obey the bans.
//!
//! # The loop
//!
//! ```
//! # use std::sync::Arc;
//! # use pellucid_constraint::{Compiler, Masks, Options, Spec, Verdict};
//! # fn draw(masks: &Masks, _attempt: u32) -> Option<u32> { (0..257).find(|&id| masks.allows(id)) }
//! # let tokenizer = Arc::new(pellucid_text::Tokenizer::bytes_only(&["<end>"]));
//! # let (eos, budget) = (256, 12);
//! let compiler = Compiler::new(tokenizer, &[eos]);
//! let constraint = compiler.compile(&Spec::JsonObject, Options::default())?;
//! let mut guard = compiler.guard(&[])?;
//! assert!(guard.tokens_needed(&constraint)? <= Some(budget), "or the request is refused");
//! guard.constrain(&constraint)?;
//!
//! let mut reply = Vec::new();
//! loop {
//!     let (left, attempt) = (budget - reply.len(), guard.attempt());
//!     let token = draw(&guard.masks(left)?, attempt);
//!     let mut verdict = match token {
//!         Some(token) => guard.offer(token, left)?,
//!         None => guard.back_off()?,
//!     };
//!     if verdict == Verdict::Accepted {
//!         reply.extend(token);
//!         if token == Some(eos) || reply.len() == budget || guard.is_complete()? {
//!             verdict = guard.finish(0)?;
//!             if verdict == Verdict::Accepted {
//!                 break;
//!             }
//!         }
//!     }
//!     match verdict {
//!         Verdict::Accepted => println!("safe to show: {:?}", &reply[..guard.release()]),
//!         Verdict::Rewind { keep } => reply.truncate(keep),
//!         Verdict::DeadEnd { keep } => break reply.truncate(keep),
//!     }
//! }
//! # Ok::<(), pellucid_constraint::Error>(())
//! ```
//!
//! A guard's answers depend only on the calls made to it, so a reply is the same streamed or whole as long as
//! [`Guard::release`] is called after every token either way. Speculation offers only the tokens that were
//! really drawn, and so has nothing to undo.

mod ban;
mod cache;
mod compiler;
mod ending;
mod error;
mod grammar;
mod guard;
mod json;
pub mod limits;
mod metered;
mod parser;
mod schema;
mod stack;
mod token_set;
mod vocabulary;

pub use ban::{BanList, BanSpec};
pub use compiler::{Compiler, Constraint, Options, Spec, Tool};
pub use error::Error;
pub use guard::{Guard, Masks, Verdict};
pub use schema::ToolSchema;
