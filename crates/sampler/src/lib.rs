//! Sampler stages, the draw and the step record, internal to pellucid.
