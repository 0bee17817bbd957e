//! Figures of bsse beside those of plaintext, and the project's targets for their ratios.

use crate::report::table;

/// A missed target is reported, and fails no run.
#[derive(Clone, Copy)]
pub enum Target {
    /// bsse's figure is to be at most the plaintext's, divided by this.
    Better(f64),
    /// bsse's figure is to be at most the plaintext's, multiplied by this.
    Within(f64),
    None,
}

/// What one kind of work took.
#[derive(Clone, Copy)]
pub struct Score {
    pub plain: f64,
    pub bsse: f64,
    /// To the worker, for one statement.
    pub round_trips: Option<i64>,
}

#[derive(Default)]
pub struct Scorecard(Vec<[String; 6]>);

impl Score {
    pub fn new(plain: f64, bsse: f64) -> Self {
        Self { plain, bsse, round_trips: None }
    }

    /// The geometric means of the figures, and the most round trips.
    pub fn mean(scores: &[Self]) -> Self {
        let mean = |figure: fn(&Self) -> f64| {
            (scores.iter().map(|score| figure(score).ln()).sum::<f64>() / scores.len() as f64).exp()
        };
        let round_trips = scores.iter().filter_map(|score| score.round_trips).max();
        Self { plain: mean(|score| score.plain), bsse: mean(|score| score.bsse), round_trips }
    }

    /// How many times smaller bsse's figure is.
    pub fn gain(self) -> f64 {
        self.plain / self.bsse
    }
}

impl Scorecard {
    pub fn add(&mut self, what: &str, score: Score, unit: &str, target: Target) {
        let gain = score.gain();
        let ratio = match gain {
            1.0.. => format!("{gain:.1} times less"),
            _ => format!("{:.1} times more", 1.0 / gain),
        };
        let verdict = |least: f64| if gain >= least { "met" } else { "MISSED" };
        let target = match target {
            Target::Better(times) => format!("{times} times less: {}", verdict(times)),
            Target::Within(times) => format!("{times} times more: {}", verdict(1.0 / times)),
            Target::None => String::new(),
        };
        let trips = score.round_trips.map(|trips| trips.to_string()).unwrap_or_default();
        let [plain, bsse] = [score.plain, score.bsse].map(|figure| format!("{figure:.3} {unit}"));
        self.0.push([what.into(), plain, bsse, ratio, trips, target]);
    }

    pub fn print(&self) {
        table(["", "plaintext", "bsse", "bsse takes", "round trips", "target"], &self.0);
    }
}
