//! Results, printed as they come.

use std::fmt;

/// One figure from each round.
#[derive(Clone, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub async fn of(rounds: usize, mut round: impl AsyncFnMut() -> f64) -> Self {
        let mut samples = Vec::new();
        for _ in 0..rounds {
            samples.push(round().await);
        }
        Self(samples)
    }

    /// Each subject has a round in turn. A shared machine's speed drifts, and this way it drifts for all.
    pub async fn in_turns<T, const N: usize>(
        mut subjects: [&mut T; N],
        rounds: usize,
        round: impl AsyncFn(&mut T) -> f64,
    ) -> [Self; N] {
        let mut all = [(); N].map(|()| Self::default());
        for _ in 0..rounds {
            for (subject, samples) in subjects.iter_mut().zip(&mut all) {
                samples.0.push(round(subject).await);
            }
        }
        all
    }

    pub fn quantile(&self, part: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let at = (sorted.len() - 1) as f64 * part;
        sorted[at.floor() as usize].midpoint(sorted[at.ceil() as usize])
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }
}

impl From<f64> for Samples {
    fn from(only: f64) -> Self {
        Self(vec![only])
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    None,
    AtLeast(f64),
    AtMost(f64),
}

impl Target {
    pub fn is_met(self, figure: f64) -> bool {
        match self {
            Self::None => true,
            Self::AtLeast(bound) => figure >= bound,
            Self::AtMost(bound) => figure <= bound,
        }
    }

    fn verdict(self, figure: f64) -> String {
        let miss = if self.is_met(figure) { "" } else { ", **missed**" };
        match self {
            Self::None => String::new(),
            Self::AtLeast(bound) => format!("≥ {bound}{miss}"),
            Self::AtMost(bound) => format!("≤ {bound}{miss}"),
        }
    }
}

pub struct Comparison {
    pub work: String,
    pub ratio: f64,
    pub target: Target,
}

/// The default goes on with a table that another process has started.
#[derive(Default)]
pub struct Table {
    pub comparisons: Vec<Comparison>,
}

impl Table {
    pub fn start() -> Self {
        println!("\n| Work | oncebox | Beside | Ratio (range) | Target |\n|---|---|---|---|---|");
        Self::default()
    }

    /// The range sets our worst round against the other's best, and the reverse.
    pub fn compare(&mut self, work: &str, unit: &str, ours: &Samples, (name, other): (&str, &Samples), target: Target) {
        let [low, ratio, high] = [0.0, 0.5, 1.0].map(|part| ours.quantile(part) / other.quantile(1.0 - part));
        let (ours, other, verdict) = (Figure(ours.median()), Figure(other.median()), target.verdict(ratio));
        println!("| {work} | {ours}{unit} | {name}: {other}{unit} | {ratio:.2} ({low:.2}–{high:.2}) | {verdict} |");
        self.comparisons.push(Comparison { work: work.to_owned(), ratio, target });
    }

    pub fn state(&mut self, work: &str, unit: &str, ours: &Samples, target: Target) {
        let [low, median, high] = [0.0, 0.5, 1.0].map(|part| Figure(ours.quantile(part)));
        let range = if ours.0.len() > 1 { format!(" ({low}–{high})") } else { String::new() };
        println!("| {work} | {median}{unit}{range} | | | {} |", target.verdict(median.0));
    }
}

/// Shows three significant digits.
pub struct Figure(pub f64);

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match format!("{:.2e}", self.0).parse().unwrap_or(self.0) {
            large @ 1000.0.. => write!(f, "{},{:03}", large as u64 / 1000, large as u64 % 1000),
            small => write!(f, "{small}"),
        }
    }
}
