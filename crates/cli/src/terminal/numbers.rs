//! Numbers as people read them.

pub use pellucid_problem::{counted, grouped};

/// `723.67 MB`, in the units that the hub shows.
pub fn bytes(count: u64) -> String {
    indicatif::DecimalBytes(count).to_string()
}

/// `97.06%`. What is merely close to none or all never reads as exactly that.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".into(),
        100.0 => "100%".into(),
        tiny if tiny < 0.00005 => "<0.0001%".into(),
        tiny if tiny < 0.00095 => format!("{tiny:.4}%"),
        tiny if tiny < 0.0095 => format!("{tiny:.3}%"),
        nearly if (99.995..100.0).contains(&nearly) => ">99.99%".into(),
        percent => format!("{percent:.2}%"),
    }
}

/// `44.64%`, or `e^-16.31` for a log-probability that no percentage would show.
pub fn likelihood(logprob: f64) -> String {
    if logprob.exp() < 1e-4 { format!("e^{logprob:.2}") } else { percent(logprob.exp()) }
}

/// `91 ms`, `2.35 s`.
pub fn milliseconds(ms: f64) -> String {
    match ms {
        ..9.95 => format!("{ms:.1} ms"),
        ..999.5 => format!("{ms:.0} ms"),
        _ => format!("{:.2} s", ms / 1000.0),
    }
}

/// A cost to the cent, or to three significant figures if that is finer. It is in the prices' currency.
pub fn cost(amount: f64) -> String {
    let decimals = if amount > 0.0 { (2.0 - amount.log10().floor()).clamp(2.0, 12.0) } else { 2.0 };
    format!("{amount:.*}", decimals as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_makes_a_certainty() {
        assert_eq!(
            [0.0, 1e-9, 0.000044, 0.970645, 0.999999, 1.0].map(percent),
            ["0%", "<0.0001%", "0.004%", "97.06%", ">99.99%", "100%"]
        );
    }

    #[test]
    fn small_costs_keep_their_figures() {
        assert_eq!([0.0, 0.0000125, 0.5, 1234.5].map(cost), ["0.00", "0.0000125", "0.500", "1234.50"]);
    }
}
