//! The code that the table of fields expands to.

/// Defines [`Settings`](super::Settings) from the table. The sampler's fields have their struct and
/// their defaults in its crate, so their rows give no default.
macro_rules! fields {
    (
        sampler {$(#[doc = $stage_help:literal] $stage:ident $stage_argument:tt: $stage_type:ty;)*}
        $($group:ident {$(
            #[doc = $help:literal] $name:ident $([$method:ident])? ($($argument:tt)*): $type:ty = $default:expr;
        )*})*
    ) => {
        /// The value in force for every field of a request.
        ///
        /// With the prompt's ids and the model's fingerprint, these decide the reply to the bit.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct Settings {
            /// The fields of the sampler's stages.
            pub(crate) sampler: pellucid_sampler::Settings,
            $($(#[doc = $help] pub $name: $type,)*)*
            /// How many strings the engine bans for every request. They are never listed.
            pub server_bans: usize,
        }

        impl Settings {
            pub(crate) fn defaults() -> Self {
                Self { sampler: Default::default(), $($($name: $default,)*)* server_bans: 0 }
            }
        }

        rows! {
            $(Sampling, $stage_help, $stage, [sampler.$stage], [$stage], $stage_argument, $stage_type;)*
            $($($group, $help, $name, [$name], [$($method)? $name], ($($argument)*), $type;)*)*
        }
    };
}

/// Everything that treats all fields alike. `$place` is a field's path inside `Settings`.
macro_rules! rows {
    ($($group:ident, $help:literal, $name:ident, [$($place:tt)*], $methods:tt, $argument:tt, $type:ty;)*) => {
        impl Field {
            /// Every field but `prompt` and `messages`.
            pub const ALL: &[Self] = &[$(Self {
                name: stringify!($name),
                kind: <$type as FieldValue>::KIND,
                group: FieldGroup::$group,
                help: $help.trim_ascii(),
            },)*];
        }

        impl Settings {
            /// The settings as request fields, which resolve to the same settings again.
            pub fn to_json(&self) -> Map<String, Value> {
                let server_bans = Some(self.server_bans).filter(|&count| count > 0).to_json();
                let fields = [$((stringify!($name), self.$($place)*.to_json()),)* (SERVER_BANS, server_bans)];
                let present = fields.into_iter().filter(|(_, value)| !value.is_null());
                present.map(|(name, value)| (name.to_owned(), value)).collect()
            }
        }

        /// The fields that one source sets: the request or the model.
        #[derive(Clone, Debug, Default)]
        pub(super) struct Given {
            $(pub $name: Option<$type>,)*
        }

        impl Given {
            pub fn set(&mut self, name: &str, value: Value) -> Parsed<()> {
                match name {
                    $(stringify!($name) => self.$name = Some(FieldValue::parse(value)?),)*
                    _ => return Err("is not a field".to_owned()),
                }
                Ok(())
            }

            pub fn get(&self, name: &str) -> Option<Value> {
                match name {
                    $(stringify!($name) => self.$name.as_ref().map(FieldValue::to_json),)*
                    _ => None,
                }
            }

            pub fn sets(&self, group: FieldGroup) -> bool {
                $((group == FieldGroup::$group && self.$name.is_some()))||*
            }

            /// These fields, and those of `fallback` where these are silent.
            pub fn or(self, fallback: Self) -> Self {
                Self { $($name: self.$name.or(fallback.$name),)* }
            }

            pub fn apply(self, settings: &mut Settings) {
                $(if let Some(value) = self.$name {
                    settings.$($place)* = value;
                })*
            }
        }

        impl Request {
            $(setter!($help, $name, $methods, $argument);)*
        }
    };
}

/// A method of the builder, named by the first of the bracketed names.
macro_rules! setter {
    ($help:literal, $name:ident, [$method:ident $($_:ident)?], ($argument:ty $(=> $convert:path)?)) => {
        #[doc = $help]
        #[must_use]
        pub fn $method(mut self, $name: $argument) -> Self {
            $(let $name = $convert($name);)?
            self.given.$name = Some($name.into());
            self
        }
    };
}

pub(super) use {fields, rows, setter};
