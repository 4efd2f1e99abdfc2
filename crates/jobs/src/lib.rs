//! The run store, batch and tune, internal to pellucid.
