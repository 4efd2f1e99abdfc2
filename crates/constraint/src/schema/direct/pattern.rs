//! `pattern` and `format`, as regexes that llguidance reads the way JSON Schema means them.

/// The formats that llguidance enforces as they stand.
pub(super) const BUILT_IN_FORMATS: [&str; 7] =
    ["duration", "email", "hostname", "ipv4", "ipv6", "uri", "uuid"];

/// Patterns with a lookahead that schema generators write, each with an equal one that has none.
const WITHOUT_LOOKAHEAD: [(&str, &str); 2] = [
    // Zod's `z.email()`.
    (
        r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$",
        r"^([A-Za-z0-9_'+\-]+\.)*[A-Za-z0-9_'+\-]*[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$",
    ),
    // Pydantic's `Decimal`.
    (r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$", r"^[+-]?(\d+\.?\d*|\.\d+)$"),
];

const SPACES: &str = r"\t\n\x0b\x0c\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff";

/// Rewrites the parts of an ECMA-262 regex that mean something else in Rust's syntax. llguidance sees to
/// `\d` and `\w`.
pub(super) fn from_ecma(pattern: &str) -> String {
    let known = WITHOUT_LOOKAHEAD.iter().find(|(known, _)| *known == pattern);
    let mut chars = known.map_or(pattern, |(_, equal)| equal).chars();
    let mut regex = String::new();
    let mut in_class = false;
    while let Some(char) = chars.next() {
        match char {
            '\\' => match chars.next() {
                Some('s') => regex.extend(["[", SPACES, "]"]),
                Some('S') => regex.extend(["[^", SPACES, "]"]),
                escaped => regex.extend([char].into_iter().chain(escaped)),
            },
            '.' if !in_class => regex.push_str(r"[^\n\r\u2028\u2029]"),
            '[' | '&' | '~' if in_class => regex.extend(['\\', char]),
            _ => {
                in_class = char == '[' || (in_class && char != ']');
                regex.push(char);
            }
        }
    }
    regex
}
