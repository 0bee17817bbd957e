//! Random query text that uses every form of the language.

use fastrand::Rng;

/// Makes valid queries from the material in its fields. Forms that lack material are left out.
pub struct Generator {
    /// Plain words: at least one. Prefixes are cut from them.
    pub words: Vec<String>,
    /// Words parted by single spaces. Leave it empty for an index without positions.
    pub phrases: Vec<String>,
    /// The names of the words columns.
    pub columns: Vec<String>,
    /// The name of each filter column, with at least one literal, unquoted.
    pub filters: Vec<(String, Vec<String>)>,
    rng: Rng,
}

impl Generator {
    /// A generator over `words` alone. The same seed and material give the same queries.
    pub fn new(seed: u64, words: Vec<String>) -> Self {
        let (phrases, columns, filters) = Default::default();
        Self { words, phrases, columns, filters, rng: Rng::with_seed(seed) }
    }

    /// The next query.
    pub fn query(&mut self) -> String {
        let depth = self.rng.u32(..4);
        let query = self.expression(depth, false);
        if self.filters.is_empty() || self.rng.u32(..4) > 0 {
            return query;
        }
        let (name, _) = pick(&mut self.rng, &self.filters);
        format!("({query}) sort:{}{name}", pick(&mut self.rng, &["", "-"]))
    }

    /// Inside `column:(…)` there are only words, phrases and prefixes.
    fn expression(&mut self, depth: u32, in_column: bool) -> String {
        if depth == 0 {
            return self.leaf(in_column);
        }
        if !in_column && !self.columns.is_empty() && self.rng.u32(..8) == 0 {
            let inner = self.expression(depth - 1, true);
            return format!("{}:({inner})", pick(&mut self.rng, &self.columns));
        }
        let mut text = String::new();
        for n in 0..self.rng.u32(1..=3) {
            if n > 0 {
                text += *pick(&mut self.rng, &[" ", " AND ", " OR ", " OR "]);
            }
            text += *pick(&mut self.rng, &["", "", "", "", "", "+", "-", "NOT "]);
            text += &match self.rng.u32(..depth) {
                0 => self.leaf(in_column),
                depth => format!("({})", self.expression(depth, in_column)),
            };
        }
        text
    }

    fn leaf(&mut self, in_column: bool) -> String {
        match self.rng.u32(..20) {
            0 if !in_column => "*".into(),
            1..=4 if !in_column && !self.filters.is_empty() => self.filter(),
            5..=7 if !in_column && !self.columns.is_empty() => {
                let term = self.term();
                format!("{}:{term}", pick(&mut self.rng, &self.columns))
            }
            _ => self.term(),
        }
    }

    fn term(&mut self) -> String {
        let rng = &mut self.rng;
        match rng.u32(..12) {
            0 | 1 if !self.phrases.is_empty() => format!("\"{}\"", pick(rng, &self.phrases)),
            // A term that splits into several words is a phrase too.
            2 if !self.phrases.is_empty() => pick(rng, &self.phrases).replace(' ', "-"),
            3 if !self.phrases.is_empty() => {
                let phrase = pick(rng, &self.phrases);
                let (start, last) = phrase.split_at(phrase.rfind(' ').map_or(0, |space| space + 1));
                start.replace(' ', "'") + &prefix(rng, last)
            }
            4 | 5 => {
                let word = pick(rng, &self.words);
                prefix(rng, word)
            }
            _ => pick(rng, &self.words).clone(),
        }
    }

    fn filter(&mut self) -> String {
        let rng = &mut self.rng;
        let (name, literals) = pick(rng, &self.filters);
        let literal = |rng: &mut Rng| {
            format!("\"{}\"", pick(rng, literals).replace('\\', "\\\\").replace('"', "\\\""))
        };
        if rng.bool() {
            return format!(
                "{name}:{}{}",
                pick(rng, &["", "", "<", "<=", ">", ">="]),
                literal(rng)
            );
        }
        let [low, high] =
            [(); 2].map(|()| if rng.u32(..5) == 0 { "*".into() } else { literal(rng) });
        format!("{name}:{}{low} TO {high}{}", pick(rng, &["[", "{"]), pick(rng, &["]", "}"]))
    }
}

fn prefix(rng: &mut Rng, word: &str) -> String {
    let length = rng.usize(1..=word.chars().count());
    word.chars().take(length).chain(['*']).collect()
}

fn pick<'a, T>(rng: &mut Rng, items: &'a [T]) -> &'a T {
    &items[rng.usize(..items.len())]
}
