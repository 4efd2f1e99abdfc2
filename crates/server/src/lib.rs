//! The HTTP server and the explorer, internal to pellucid.
