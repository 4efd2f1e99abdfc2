//! The code that the table of fields expands to.

/// Defines [`Settings`](super::Settings), and all that treats its fields alike, from the table.
macro_rules! fields {
    ($($group:ident {$(
        #[doc = $help:literal] $name:ident $([$method:ident])? ($($argument:tt)*): $type:ty = $default:expr;
    )*})*) => {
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
            /// A hash of the adapter and the control vectors that `adapter` and `steer` name.
            pub loaded_digest: Option<String>,
        }

        const TABLE: &[Field] = &[$($(Field {
            name: stringify!($name),
            kind: <$type as FieldValue>::KIND,
            group: FieldGroup::$group,
            help: $help.trim_ascii(),
        },)*)*];

        impl Settings {
            pub(crate) fn defaults() -> Self {
                Self { sampler: Default::default(), $($($name: $default,)*)* server_bans: 0, loaded_digest: None }
            }

            /// The settings as request fields, which resolve to the same settings again.
            pub fn to_json(&self) -> Map<String, Value> {
                let sampler = self.sampler.listed().map(|(name, value)| (name, json!(value)));
                let server_bans = Some(self.server_bans).filter(|&count| count > 0).to_json();
                let fields = [$($((stringify!($name), self.$name.to_json()),)*)*];
                let others = [(SERVER_BANS, server_bans), (LOADED_DIGEST, self.loaded_digest.to_json())];
                let present = sampler.chain(fields).chain(others).filter(|(_, value)| !value.is_null());
                present.map(|(name, value)| (name.to_owned(), value)).collect()
            }
        }

        /// The fields that one source sets: the request or the model.
        #[derive(Clone, Debug, Default)]
        pub(super) struct Given {
            pub sampler: BTreeMap<&'static str, Setting>,
            $($(pub $name: Option<$type>,)*)*
        }

        impl Given {
            pub fn set(&mut self, name: &str, value: Value) -> Parsed<()> {
                match name {
                    $($(stringify!($name) => self.$name = Some(FieldValue::parse(value)?),)*)*
                    _ => self.sampler.extend([stages::parse(name, value)?]),
                }
                Ok(())
            }

            pub fn get(&self, name: &str) -> Option<Value> {
                match name {
                    $($(stringify!($name) => self.$name.as_ref().map(FieldValue::to_json),)*)*
                    _ => self.sampler.get(name).map(|value| json!(value)),
                }
            }

            /// These fields, and those of `fallback` where these are silent. Lists of bans join.
            pub fn or(mut self, mut fallback: Self) -> Self {
                self.ban = joined(fallback.ban.take(), self.ban);
                self.ban_regex = joined(fallback.ban_regex.take(), self.ban_regex);
                self.ban_token_ids = joined(fallback.ban_token_ids.take(), self.ban_token_ids);
                let sampler = fallback.sampler.into_iter().chain(self.sampler).collect();
                Self { sampler, $($($name: self.$name.or(fallback.$name),)*)* }
            }

            pub fn apply(self, settings: &mut Settings) {
                self.sampler.into_iter().for_each(|(name, value)| settings.sampler.set(name, value));
                $($(if let Some(value) = self.$name {
                    settings.$name = value;
                })*)*
            }
        }

        impl Request {
            $($(setter!($help, $name, [$($method)? $name], ($($argument)*));)*)*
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
            let own = Given { $name: Some($name.into()), ..Given::default() };
            self.given = own.or(std::sync::Arc::unwrap_or_clone(self.given)).into();
            self
        }
    };
}

pub(super) use {fields, setter};
