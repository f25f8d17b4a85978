//! BERT's WordPiece tokenizer, as a `tokenizer.json` describes it.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use unicode_general_category::{GeneralCategory, get_general_category};
use unicode_normalization::UnicodeNormalization;

const MAX_WORD_CHARACTERS: usize = 100;

#[derive(Deserialize)]
pub(crate) struct TokenizerFile {
    #[serde(default)]
    normalizer: Value,
    model: ModelSection,
}

#[derive(Deserialize)]
struct ModelSection {
    #[serde(rename = "type")]
    kind: Option<String>,
    continuing_subword_prefix: Option<String>,
    vocab: Box<RawValue>,
}

pub(crate) struct Tokenizer {
    vocabulary: HashMap<String, usize>,
    /// What marks a piece that does not start its word.
    continuation: String,
    lowercases: bool,
    strips_accents: bool,
    splits_chinese: bool,
    start: usize,
    end: usize,
    unknown: usize,
}

impl Tokenizer {
    pub(crate) fn new(TokenizerFile { normalizer, model }: TokenizerFile) -> Result<Self> {
        let kind = model.kind.as_deref().unwrap_or("WordPiece");
        ensure!(kind == "WordPiece", "its tokenizer is {kind}, and clotho has only WordPiece");
        ensure!(normalizer["type"] == "BertNormalizer", "its tokenizer does not normalise text as BERT's does");

        let vocabulary: HashMap<String, usize> =
            serde_json::from_str(model.vocab.get()).context("its tokenizer's vocabulary is not WordPiece's")?;
        let id_of = |token| vocabulary.get(token).copied().with_context(|| format!("its tokenizer has no {token}"));
        let lowercases = normalizer["lowercase"] != false;
        Ok(Self {
            start: id_of("[CLS]")?,
            end: id_of("[SEP]")?,
            unknown: id_of("[UNK]")?,
            vocabulary,
            continuation: model.continuing_subword_prefix.unwrap_or_else(|| "##".into()),
            lowercases,
            strips_accents: normalizer["strip_accents"].as_bool().unwrap_or(lowercases),
            splits_chinese: normalizer["handle_chinese_chars"] != false,
        })
    }

    /// At most `limit` tokens, with those that mark the start and the end.
    pub(crate) fn encode(&self, text: &str, limit: usize) -> Vec<usize> {
        let words = self.normalize(text);
        let pieces = words.split_whitespace().flat_map(|word| self.pieces_of(word).unwrap_or(vec![self.unknown]));
        [self.start].into_iter().chain(pieces.take(limit.saturating_sub(2))).chain([self.end]).collect()
    }

    /// The text with spaces between all of its words and punctuation marks.
    fn normalize(&self, text: &str) -> String {
        let mut text: String = text.chars().filter(|c| !is_invisible(*c)).collect();
        if self.strips_accents {
            text = text.nfd().filter(|c| get_general_category(*c) != GeneralCategory::NonspacingMark).collect();
        }
        if self.lowercases {
            text = text.chars().flat_map(char::to_lowercase).collect();
        }

        let mut spaced = String::new();
        for c in text.chars() {
            if is_punctuation(c) || (self.splits_chinese && is_chinese(c)) {
                spaced.extend([' ', c, ' ']);
            } else {
                spaced.push(c);
            }
        }
        spaced
    }

    /// Takes the longest known piece each time. `None` if a part of the word is in no piece.
    fn pieces_of(&self, word: &str) -> Option<Vec<usize>> {
        if word.chars().count() > MAX_WORD_CHARACTERS {
            return None;
        }
        let mut pieces = Vec::new();
        let mut rest = word;
        while !rest.is_empty() {
            let prefix = if pieces.is_empty() { "" } else { &self.continuation };
            let mut ends = (1..=rest.len()).rev().filter(|end| rest.is_char_boundary(*end));
            let (end, id) = ends.find_map(|end| Some((end, self.vocabulary.get(&[prefix, &rest[..end]].concat())?)))?;
            pieces.push(*id);
            rest = &rest[end..];
        }
        Some(pieces)
    }
}

fn is_invisible(c: char) -> bool {
    use GeneralCategory::{Control, Format, PrivateUse};
    let is_control = matches!(get_general_category(c), Control | Format | PrivateUse);
    c == char::REPLACEMENT_CHARACTER || (is_control && !matches!(c, '\t' | '\n' | '\r'))
}

fn is_punctuation(c: char) -> bool {
    c.is_ascii_punctuation() || get_general_category(c).abbreviation().starts_with('P')
}

fn is_chinese(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{4DBF}' | '\u{4E00}'..='\u{9FFF}' | '\u{F900}'..='\u{FAFF}' | '\u{20000}'..='\u{2FA1F}')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    const TOKENS: [&str; 9] = ["[UNK]", "[CLS]", "[SEP]", "cafe", "caf", "##s", "_", "天", "##e"];

    fn encode(text: &str, limit: usize) -> Vec<&'static str> {
        let vocab: HashMap<_, _> = TOKENS.into_iter().zip(0..).collect();
        let file = json!({"normalizer": {"type": "BertNormalizer"}, "model": {"vocab": vocab}});
        let tokenizer = Tokenizer::new(serde_json::from_str(&file.to_string()).unwrap()).unwrap();
        tokenizer.encode(text, limit).into_iter().map(|id| TOKENS[id]).collect()
    }

    #[test]
    fn words_are_split_into_their_longest_known_pieces() {
        assert_eq!(encode("CAF\u{200B}És_天气 cafex", 99).join(" "), "[CLS] cafe ##s _ 天 [UNK] [UNK] [SEP]");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_fits_its_limit_and_keeps_its_ends(text in "(cafes|.| ){0,20}", limit in 2..12usize) {
            let tokens = encode(&text, limit);
            prop_assert!(tokens.len() <= limit && tokens.starts_with(&["[CLS]"]) && tokens.ends_with(&["[SEP]"]));
        }
    }
}
