//! The names that options' values go by.

/// A name that is not one of an option's values.
#[derive(Clone, Debug, thiserror::Error)]
#[error("`{name}` is not one of: {}", known.join(", "))]
pub struct UnknownName {
    pub(crate) name: String,
    pub(crate) known: &'static [&'static str],
}

/// Writes and reads an enum's values by these names, in any case. An alias is only read.
macro_rules! names {
    ($type:ty { $($variant:ident: $name:literal),* } $(, $alias:literal => $value:expr)?) => {
        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self { $(Self::$variant => $name),* })
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::UnknownName;

            fn from_str(name: &str) -> Result<Self, Self::Err> {
                match name.to_ascii_lowercase().as_str() {
                    $($name => Ok(Self::$variant),)*
                    $($alias => Ok($value),)?
                    _ => Err($crate::UnknownName { name: name.to_owned(), known: &[$($name),*] }),
                }
            }
        }
    };
}
pub(crate) use names;
