//! The part that meaning has in a ranking: what is embedded of a tool, and how cosines join BM25's scores.

use clotho_gateway_embed::Key;
use sha2::{Digest, Sha256};

use super::camel_case_parts;
use crate::tool::Tool;

/// What a tool does is said at the start of its description, and a longer text only takes longer to embed.
pub(crate) const MAX_EMBEDDED_BYTES: usize = 1000;
/// Of BM25, where meaning has 1.
const WORDS_WEIGHT: f32 = 0.5;
/// In BM25's points. A z-score is blind to scale, so the only tool that shares a word with a query would otherwise
/// outrank all others, however little that word counts.
const MIN_WORDS_DEVIATION: f64 = 0.5;

/// A tool's server, its name in words, and its description.
pub(crate) fn text_to_embed(tool: &Tool) -> String {
    let server = tool.identity.server.as_deref().unwrap_or_default();
    let name = as_words(&format!("{server} {}", tool.identity.own));
    let description = tool.definition.description.trim();

    let mut text = format!("{name}: {}", &description[..description.floor_char_boundary(MAX_EMBEDDED_BYTES)]);
    text.truncate(text.floor_char_boundary(MAX_EMBEDDED_BYTES));
    text
}

pub(crate) fn embedding_key(tool: &Tool) -> Key {
    let digest = Sha256::digest(text_to_embed(tool));
    std::array::from_fn(|at| digest[at])
}

fn as_words(name: &str) -> String {
    let characters: Vec<_> = name.chars().collect();
    let runs = characters.split(|c| !c.is_alphanumeric()).filter(|run| !run.is_empty());
    runs.flat_map(camel_case_parts).map(String::from_iter).collect::<Vec<_>>().join(" ")
}

/// The sum of each tool's two z-scores, which needs no knowledge of a model's scale. Zero is the average tool.
pub(super) fn combine(by_words: &[f32], similarities: &[Option<f32>]) -> Vec<f32> {
    let mut words = Spread::of(by_words.iter().copied());
    words.deviation = words.deviation.max(MIN_WORDS_DEVIATION);
    let meaning = Spread::of(similarities.iter().flatten().copied());
    let combined = |(score, similarity): (&f32, &Option<f32>)| {
        let of_words = words.z_score(*score);
        // A tool that has no vector yet must not lose its place for that.
        similarity.map_or(of_words, |similarity| meaning.z_score(similarity)) + WORDS_WEIGHT * of_words
    };
    by_words.iter().zip(similarities).map(combined).collect()
}

struct Spread {
    mean: f64,
    deviation: f64,
}

impl Spread {
    fn of(values: impl Iterator<Item = f32> + Clone) -> Self {
        let values = values.map(f64::from);
        let count = values.clone().count() as f64;
        let mean = values.clone().sum::<f64>() / count;
        Self { mean, deviation: (values.map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt() }
    }

    fn z_score(&self, value: f32) -> f32 {
        if self.deviation > 0.0 { ((f64::from(value) - self.mean) / self.deviation) as f32 } else { 0.0 }
    }
}
