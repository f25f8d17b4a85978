//! A table of vectors by key, and its stored form.
//!
//! Each value is one byte, which changes a cosine by less than 0.01 and takes a quarter of the room.

use std::collections::{HashMap, HashSet};
use std::io::Read;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// glibc may keep a smaller block once it is freed, and so in an idle daemon. Only what is written to takes memory.
const BUFFER_CAPACITY: usize = 32 << 20;

/// The start of the SHA-256 of the text that was embedded.
pub type Key = [u8; 16];

/// All have one length. The oldest comes first.
#[derive(Default)]
pub struct Vectors {
    dimensions: usize,
    keys: Vec<Key>,
    values: Vec<i8>,
    norms: Vec<f32>,
    rows: HashMap<Key, usize>,
}

/// The stored form's first line, as JSON. Each key and its values follow as bytes.
#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    dimensions: u16,
    crc32: u32,
}

impl Vectors {
    pub const MAX_DIMENSIONS: usize = 8192;

    /// Whether a vector can be compared with these.
    pub fn fits(&self, vector: &[f32]) -> bool {
        self.keys.is_empty() || vector.len() == self.dimensions
    }

    /// The positions of the keys that have no vector.
    pub fn missing(&self, keys: &[Key]) -> Vec<usize> {
        (0..keys.len()).filter(|position| !self.rows.contains_key(&keys[*position])).collect()
    }

    /// One that does not [fit](Self::fits) is left out.
    pub fn insert(&mut self, key: Key, vector: &[f32]) {
        if self.fits(vector) {
            self.push(key, &quantize(vector));
        }
    }

    /// The cosine between the query and each key's vector, where it has one.
    pub fn similarities(&self, keys: &[Key], query: &[f32]) -> Vec<Option<f32>> {
        let query = quantize(query);
        let query_norm = norm(&query);
        let cosine = |row: &usize| dot(self.row(*row), &query) / (self.norms[*row] * query_norm);
        keys.iter().map(|key| self.rows.get(key).map(cosine)).collect()
    }

    /// Keeps the vectors of `wanted`, and the newest `spare` of the others.
    pub fn prune(&mut self, wanted: &[Key], spare: usize) {
        let wanted: HashSet<_> = wanted.iter().collect();
        let dropped: HashSet<_> = self.keys.iter().rev().filter(|key| !wanted.contains(key)).skip(spare).collect();
        if dropped.is_empty() {
            return;
        }
        let mut kept = Self::default();
        for (row, key) in self.keys.iter().enumerate().filter(|(_, key)| !dropped.contains(key)) {
            kept.push(*key, self.row(row));
        }
        *self = kept;
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut body = Vec::with_capacity(BUFFER_CAPACITY);
        for (row, key) in self.keys.iter().enumerate() {
            body.extend(key);
            body.extend(self.row(row).iter().map(|value| value.cast_unsigned()));
        }
        let header =
            Header { version: VERSION, dimensions: self.dimensions.try_into()?, crc32: crc32fast::hash(&body) };
        body.splice(..0, (serde_json::to_string(&header)? + "\n").into_bytes());
        Ok(body)
    }

    pub fn read(mut stored: impl Read) -> Result<Self> {
        let mut bytes = Vec::with_capacity(BUFFER_CAPACITY);
        stored.read_to_end(&mut bytes)?;

        let line_end = bytes.iter().position(|byte| *byte == b'\n').context("it has no header")?;
        let header: Header = serde_json::from_slice(&bytes[..line_end]).context("its header is damaged")?;
        ensure!(header.version == VERSION, "it is of version {}", header.version);

        let body = &bytes[line_end + 1..];
        let record_size = size_of::<Key>() + usize::from(header.dimensions);
        ensure!(body.len().is_multiple_of(record_size) && crc32fast::hash(body) == header.crc32, "it is damaged");

        let mut vectors = Self::default();
        for (key, values) in body.chunks(record_size).filter_map(<[u8]>::split_first_chunk) {
            vectors.push(*key, &values.iter().map(|value| value.cast_signed()).collect::<Vec<_>>());
        }
        Ok(vectors)
    }

    fn push(&mut self, key: Key, values: &[i8]) {
        if self.rows.contains_key(&key) {
            return;
        }
        if self.values.is_empty() {
            self.values.reserve(BUFFER_CAPACITY);
        }
        self.rows.insert(key, self.keys.len());
        self.dimensions = values.len();
        self.keys.push(key);
        self.values.extend(values);
        self.norms.push(norm(values));
    }

    fn row(&self, row: usize) -> &[i8] {
        &self.values[row * self.dimensions..][..self.dimensions]
    }
}

fn quantize(vector: &[f32]) -> Vec<i8> {
    let largest = vector.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
    vector.iter().map(|value| (value / largest * f32::from(i8::MAX)).round() as i8).collect()
}

fn dot(a: &[i8], b: &[i8]) -> f32 {
    a.iter().zip(b).map(|(a, b)| i32::from(*a) * i32::from(*b)).sum::<i32>() as f32
}

/// Never zero, so that a vector of zeros is simply like no other.
fn norm(values: &[i8]) -> f32 {
    dot(values, values).sqrt().max(1.0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn pruning_keeps_the_wanted_and_the_newest() {
        let keys = [0, 1, 2, 3].map(|byte| [byte; 16]);
        let mut vectors = Vectors::default();
        for (key, vector) in keys.into_iter().zip([[2.0, 0.0], [1.0, 1.0], [1.0, 1.0], [0.0, 3.0]]) {
            vectors.insert(key, &vector);
        }
        vectors.prune(&keys[..1], 1);
        assert_eq!(vectors.similarities(&keys, &[1.0, 0.0]), [Some(1.0), None, None, Some(0.0)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn a_cosine_survives_storing_and_damage_is_noticed(
            a in prop::collection::vec(-9f32..9.0, 64),
            b in prop::collection::vec(-9f32..9.0, 64),
            damaged: prop::sample::Index,
        ) {
            let exact_dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
            let exact = exact_dot(&a, &b) / (exact_dot(&a, &a) * exact_dot(&b, &b)).sqrt();
            let mut vectors = Vectors::default();
            vectors.insert([7; 16], &a);

            let mut bytes = vectors.to_bytes().unwrap();
            let cosine = Vectors::read(&bytes[..]).unwrap().similarities(&[[7; 16]], &b)[0].unwrap();
            prop_assert!((cosine - exact).abs() < 0.01);
            *damaged.get_mut(&mut bytes) ^= 1;
            prop_assert!(Vectors::read(&bytes[..]).is_err());
        }
    }
}
