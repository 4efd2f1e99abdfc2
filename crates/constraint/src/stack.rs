//! Runs code that recurses once for each rule or reference. An overflow would end the process.

use crate::Error;

/// What any thread has to spare.
const ALWAYS_THERE: usize = 256 << 10;
const LEAST: usize = 16 << 20;
/// Room for the largest input within the limits. Only the pages that are touched cost memory.
const MOST: usize = 512 << 20;

/// The stack that compiling a constraint of this many bytes may need.
pub(crate) fn to_compile(bytes: usize) -> usize {
    LEAST + bytes * 1024
}

/// Runs `work` with `bytes` of stack, on a thread of its own if that takes one. There a panic is a refusal.
pub(crate) fn with_room<T: Send>(
    bytes: usize,
    work: impl FnOnce() -> Result<T, Error> + Send,
) -> Result<T, Error> {
    if bytes <= ALWAYS_THERE {
        return work();
    }
    std::thread::scope(|scope| {
        let builder =
            std::thread::Builder::new().name("constraint".into()).stack_size(bytes.clamp(LEAST, MOST));
        let thread = builder.spawn_scoped(scope, work);
        let thread = thread.map_err(|error| Error::Failed(format!("no thread could be started: {error}")))?;
        thread.join().unwrap_or_else(|panic| {
            let reason = llguidance::panic_utils::mk_panic_error(&panic);
            Err(Error::constraint(format!("the constraint cannot be used: {reason}")))
        })
    })
}
