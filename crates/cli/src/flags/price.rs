//! What tokens would cost at a hosted API's prices.

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct PriceFlags {
    /// The price of a million prompt tokens, to report a cost
    #[arg(long, value_name = "PRICE", value_parser = price, allow_negative_numbers = true)]
    #[arg(help_heading = "Cost")]
    pub price_in: Option<f64>,
    /// The price of a million generated tokens
    #[arg(long, value_name = "PRICE", value_parser = price, allow_negative_numbers = true)]
    #[arg(help_heading = "Cost")]
    pub price_out: Option<f64>,
}

impl PriceFlags {
    /// The cost in the prices' own currency, if either was given.
    pub fn cost(self, prompt_tokens: usize, completion_tokens: usize) -> Option<f64> {
        let part = |price: Option<f64>, tokens: usize| price.unwrap_or(0.0) * tokens as f64 / 1e6;
        self.price_in.or(self.price_out)?;
        Some(part(self.price_in, prompt_tokens) + part(self.price_out, completion_tokens))
    }
}

fn price(text: &str) -> Result<f64, &'static str> {
    let price = text.parse().ok().filter(|price: &f64| price.is_finite() && price.is_sign_positive());
    price.ok_or("a price is a number, 0 or more, such as 2.50, with no currency sign")
}
