/// Turns bytes into text as they come, and never splits a character.
///
/// However the bytes are cut up, the pieces join to `String::from_utf8_lossy` of the whole.
/// To cut it back, keep a copy: its only state is an unfinished character.
#[derive(Clone, Copy, Debug, Default)]
pub struct Utf8Decoder {
    unfinished: [u8; 3],
    len: usize,
}

impl Utf8Decoder {
    /// The text that `bytes` complete.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        let bytes = [&self.unfinished[..self.len], bytes].concat();
        let invalid = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_go_on = str::from_utf8(invalid).is_err_and(|error| error.error_len().is_none());
        self.len = if may_go_on { invalid.len() } else { 0 };
        let (done, unfinished) = bytes.split_at(bytes.len() - self.len);
        self.unfinished[..self.len].copy_from_slice(unfinished);
        String::from_utf8_lossy(done).into_owned()
    }

    /// Ends the text: U+FFFD if it was cut inside a character, and otherwise nothing.
    pub fn finish(&mut self) -> String {
        String::from_utf8_lossy(&self.unfinished[..std::mem::take(&mut self.len)]).into_owned()
    }
}
