//! Ranks tools for a query: BM25 over their names, descriptions and parameters, and over each server as a whole.

mod meaning;

use std::collections::HashMap;
use std::sync::Arc;

use rust_stemmers::{Algorithm, Stemmer};
use serde_json::Value;

pub(crate) use self::meaning::{MAX_EMBEDDED_BYTES, embedding_key, text_to_embed};
use crate::tool::Tool;

const SATURATION: f32 = 1.2;
const LENGTH_DISCOUNT: f32 = 0.75;
/// Of a tool's name, its server's name, its description and its parameters.
const FIELD_WEIGHTS: [f32; 4] = [3.0, 1.0, 1.0, 0.1];
/// A tool's own words rarely say what its server is about: `add_slide` may never mention presentations.
const SERVER_WEIGHT: f32 = 0.5;
const MAX_QUERY: usize = 2000;
const MAX_FIELD: usize = 8000;
const STOP_WORDS: [&str; 32] = [
    "a", "about", "an", "and", "any", "are", "as", "at", "be", "by", "can", "for", "from", "i", "in", "into", "is",
    "it", "its", "me", "my", "of", "on", "or", "that", "the", "their", "them", "this", "to", "with", "you",
];

pub(crate) struct Index {
    tools: Bm25,
    servers: Bm25,
    server_of_tool: Vec<usize>,
}

/// Each term, with how much it counts.
type Document = HashMap<String, f32>;

struct Bm25 {
    /// For each term, the documents that have it and what it adds to their score.
    postings: HashMap<String, Vec<(u32, f32)>>,
    size: usize,
}

impl Index {
    pub(crate) fn new(tools: &[Arc<Tool>]) -> Self {
        let mut documents = Vec::new();
        let mut servers = Vec::new();
        let mut server_of_tool = Vec::new();
        for siblings in tools.chunk_by(|a, b| a.identity.server == b.identity.server) {
            let mut whole = Document::new();
            for document in siblings.iter().map(|tool| document_of(tool)) {
                for (term, count) in &document {
                    *whole.entry(term.clone()).or_default() += count;
                }
                documents.push(document);
                server_of_tool.push(servers.len());
            }
            servers.push(whole);
        }
        Self { tools: Bm25::new(documents), servers: Bm25::new(servers), server_of_tool }
    }

    /// The positions of the tools that share a term with the query, or are near it in meaning, best first.
    pub(crate) fn rank(&self, query: &str, similarities: Option<&[Option<f32>]>) -> Vec<usize> {
        let mut terms = terms(query, MAX_QUERY);
        terms.sort();
        terms.dedup();

        let own = self.tools.scores(&terms);
        let servers = self.servers.scores(&terms);
        let with_server = |tool: usize| own[tool] + SERVER_WEIGHT * servers[self.server_of_tool[tool]];
        let mut scores: Vec<_> = (0..own.len()).map(with_server).collect();
        if let Some(similarities) = similarities {
            scores = meaning::combine(&scores, similarities);
        }

        let fits = |tool: &usize| own[*tool] > 0.0 || (similarities.is_some() && scores[*tool] > 0.0);
        let mut ranked: Vec<_> = (0..own.len()).filter(fits).collect();
        ranked.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
        ranked
    }
}

impl Bm25 {
    fn new(documents: Vec<Document>) -> Self {
        // A map's order changes from run to run, and a sum of floats with it; a whole number does not.
        let length = |document: &Document| document.values().map(|count| (count * 10.0).round() as u64).sum::<u64>();
        let size = documents.len();
        let mean_length = (documents.iter().map(length).sum::<u64>() as f32 / size as f32).max(1.0);
        let mut postings: HashMap<String, Vec<(u32, f32)>> = HashMap::new();
        for (position, document) in (0..).zip(documents) {
            let damping = SATURATION * (1.0 + LENGTH_DISCOUNT * (length(&document) as f32 / mean_length - 1.0));
            for (term, count) in document {
                postings.entry(term).or_default().push((position, count / (count + damping)));
            }
        }
        for holders in postings.values_mut() {
            let rarity = (1.0 + ((size - holders.len()) as f32 + 0.5) / (holders.len() as f32 + 0.5)).ln();
            for (_, score) in holders {
                *score *= rarity;
            }
        }
        Self { postings, size }
    }

    fn scores(&self, terms: &[String]) -> Vec<f32> {
        let mut scores = vec![0.0; self.size];
        for (position, score) in terms.iter().filter_map(|term| self.postings.get(term)).flatten() {
            scores[*position as usize] += score;
        }
        scores
    }
}

fn document_of(tool: &Tool) -> Document {
    let mut document = Document::new();
    for (field, weight) in fields_of(tool).iter().zip(FIELD_WEIGHTS) {
        for term in terms(field, MAX_FIELD) {
            *document.entry(term).or_default() += weight;
        }
    }
    document
}

fn fields_of(tool: &Tool) -> [String; 4] {
    let schema = tool.definition.input_schema.to_value_lossy();
    let mut parameters = String::new();
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let choices = property["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let description = property["description"].as_str().unwrap_or_default();
        for text in [name.as_str(), description].into_iter().chain(choices) {
            parameters.extend([text, " "]);
        }
    }
    [
        tool.identity.own.clone(),
        tool.identity.server.clone().unwrap_or_default(),
        tool.definition.description.clone(),
        parameters,
    ]
}

/// Stemmed words, split at camelCase and snake_case. Chinese and Japanese have no spaces, so they
/// are split into overlapping pairs of characters.
fn terms(text: &str, max_length: usize) -> Vec<String> {
    let stemmer = Stemmer::create(Algorithm::English);
    let characters: Vec<_> = text.chars().take(max_length).collect();
    let kind_of = |c: &char| (c.is_alphanumeric(), is_unspaced(*c));

    let mut terms = Vec::new();
    for run in characters.chunk_by(|a, b| kind_of(a) == kind_of(b)) {
        if is_unspaced(run[0]) {
            terms.extend(run.windows(2.min(run.len())).map(String::from_iter));
        } else if run[0].is_alphanumeric() {
            let parts = camel_case_parts(run);
            // `GitHub` must also be found as `github`.
            let words = parts.iter().copied().chain((parts.len() > 1).then_some(run));
            let words = words
                .map(|word| String::from_iter(word).to_lowercase())
                .filter(|word| !STOP_WORDS.contains(&word.as_str()));
            terms.extend(words.map(|word| stemmer.stem(&word).into_owned()));
        }
    }
    terms
}

fn camel_case_parts(word: &[char]) -> Vec<&[char]> {
    let starts_part = |at: &usize| {
        let ends_acronym =
            word.get(at + 1).is_some_and(|next| next.is_lowercase() && (*next != 's' || at + 2 < word.len()));
        word[*at].is_uppercase() && (!word[at - 1].is_uppercase() || ends_acronym)
    };
    let cuts: Vec<_> = [0].into_iter().chain((1..word.len()).filter(starts_part)).chain([word.len()]).collect();
    cuts.windows(2).map(|cut| &word[cut[0]..cut[1]]).collect()
}

fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3041}'..='\u{30FF}' | '\u{3400}'..='\u{9FFF}')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn names_and_chinese_are_split_into_terms() {
        assert_eq!(terms("getHTMLPages of list_URLs", 99), ["get", "html", "page", "gethtmlpag", "list", "url"]);
        assert_eq!(terms("查询天气API", 99), ["查询", "询天", "天气", "api"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_stands_between_words_does_not_matter(words in prop::collection::vec("\\PC{0,8}", 0..5)) {
            prop_assert_eq!(terms(&words.join("_"), 99), terms(&words.join(" - "), 99));
        }
    }
}
