//! Reads a safetensors file in parts, so that the table of words, which is half of a small model, can stay on disk.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, bail, ensure};
use ndarray::{Array1, Array2};
use serde::Deserialize;
use serde_json::Value;

const MAX_HEADER_BYTES: u64 = 16 << 20;

pub(crate) struct Tensors {
    file: File,
    header: HashMap<String, Value>,
    data_start: u64,
}

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

/// Where a tensor is in the file.
pub(crate) struct Place {
    start: u64,
    format: Format,
}

#[derive(Clone, Copy)]
enum Format {
    F32,
    F16,
    Bf16,
}

impl Tensors {
    pub(crate) fn new(file: File) -> Result<Self> {
        let mut length = [0; 8];
        file.read_exact_at(&mut length, 0).context("it is empty")?;
        ensure!(&length != b"version ", "it is only a Git LFS pointer, which `git lfs pull` replaces");
        let length = u64::from_le_bytes(length);
        ensure!(length <= MAX_HEADER_BYTES, "it is not a safetensors file");

        let mut header = vec![0; length as usize];
        file.read_exact_at(&mut header, 8).context("it is cut short")?;
        let header = serde_json::from_slice(&header).context("it is not a safetensors file")?;
        Ok(Self { file, header, data_start: 8 + length })
    }

    pub(crate) fn vector(&self, name: &str, length: usize) -> Result<Array1<f32>> {
        Ok(self.read(&self.find(name, &[length])?, 0, length)?.into())
    }

    pub(crate) fn matrix(&self, name: &str, rows: usize, columns: usize) -> Result<Array2<f32>> {
        let values = self.read(&self.find(name, &[rows, columns])?, 0, rows * columns)?;
        Array2::from_shape_vec((rows, columns), values).map_err(anyhow::Error::msg)
    }

    pub(crate) fn find(&self, name: &str, shape: &[usize]) -> Result<Place> {
        // A model that was saved with a task's head has its encoder under `bert`.
        let entry = self.header.get(name).or_else(|| self.header.get(&format!("bert.{name}")));
        let entry = Entry::deserialize(entry.with_context(|| format!("it has no tensor {name}"))?)?;
        ensure!(entry.shape == shape, "{name} has the shape {:?}, where its config gives {shape:?}", entry.shape);
        let format = match entry.dtype.as_str() {
            "F32" => Format::F32,
            "F16" => Format::F16,
            "BF16" => Format::Bf16,
            other => bail!("{name} is of the type {other}, and not F32, F16 or BF16"),
        };

        let start = self.data_start.saturating_add(entry.data_offsets.0);
        let bytes = shape.iter().fold(format.size() as u64, |bytes, length| bytes.saturating_mul(*length as u64));
        ensure!(start.saturating_add(bytes) <= self.file.metadata()?.len(), "it is cut short");
        Ok(Place { start, format })
    }

    /// `count` of a tensor's values, from the one at `first`.
    pub(crate) fn read(&self, place: &Place, first: usize, count: usize) -> Result<Vec<f32>> {
        let size = place.format.size();
        let mut bytes = vec![0; count * size];
        self.file.read_exact_at(&mut bytes, place.start + (first * size) as u64)?;

        let halves = bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes);
        Ok(match place.format {
            Format::F32 => bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
            Format::F16 => halves.map(widen_f16).collect(),
            Format::Bf16 => halves.map(|bits| f32::from_bits(u32::from(bits) << 16)).collect(),
        })
    }
}

impl Format {
    fn size(self) -> usize {
        if matches!(self, Self::F32) { 4 } else { 2 }
    }
}

/// Moves the fields to an f32's places, and scales by the difference between the two exponents' biases.
fn widen_f16(bits: u16) -> f32 {
    let sign = u32::from(bits & 0x8000) << 16;
    let magnitude = u32::from(bits & 0x7FFF) << 13;
    f32::from_bits(sign | magnitude) * 2f32.powi(127 - 15)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_precision_keeps_its_value() {
        assert_eq!([0x3C00, 0xC100, 0x7BFF, 0x0001, 0].map(widen_f16), [1.0, -2.5, 65504.0, 2f32.powi(-24), 0.0]);
    }
}
