//! The table of formats.

mod float;
mod grids;
mod k_quants;
mod legacy;
mod lookup;

macro_rules! formats {
    (float: $($float:ident),*; quantized: $($module:ident::$name:ident,)*) => {
        /// How a checkpoint stores a row of weights. The quantized formats are ggml's.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[expect(missing_docs, non_camel_case_types, reason = "the formats go by their usual names")]
        pub enum Format { $($float,)* $($name,)* }

        impl Format {
            /// Every format.
            pub const ALL: &[Self] = &[$(Self::$float,)* $(Self::$name,)*];

            #[inline(always)]
            pub(crate) const fn spec(self) -> &'static crate::Spec {
                match self { $(Self::$float => &float::$float,)* $(Self::$name => &$module::$name,)* }
            }
        }

        /// Compiles `$body` once for each quantized format, with `$scheme` a constant, and runs `$format`'s.
        #[macro_export]
        macro_rules! with_scheme {
            ($format:expr, |$scheme:ident| $body:expr) => {
                match $format {
                    $($crate::Format::$name => {
                        const $scheme: $crate::Scheme = $crate::Format::$name.scheme().unwrap();
                        $body
                    })*
                    float => unreachable!("{float:?} has no blocks"),
                }
            };
        }
    };
}

formats! {
    float: F32, F16, BF16;
    quantized:
    legacy::Q8_0,
    legacy::Q4_0,
    legacy::Q4_1,
    legacy::Q5_0,
    legacy::Q5_1,
    k_quants::Q2_K,
    k_quants::Q3_K,
    k_quants::Q4_K,
    k_quants::Q5_K,
    k_quants::Q6_K,
    lookup::IQ4_NL,
    lookup::IQ4_XS,
    lookup::MXFP4,
    grids::IQ3_S,
    grids::IQ3_XXS,
    grids::IQ2_S,
    grids::IQ2_XS,
    grids::IQ2_XXS,
    grids::IQ1_S,
    grids::IQ1_M,
}
