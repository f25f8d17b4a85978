//! BERT's encoder, for one text at a time. Each row of a matrix of states is one token's.

use anyhow::{Result, ensure};
use ndarray::{Array1, Array2, ArrayViewMut1, Axis, s};
use serde::Deserialize;

use crate::tensors::{Place, Tensors};

#[derive(Deserialize)]
pub(crate) struct Config {
    vocab_size: usize,
    type_vocab_size: usize,
    max_position_embeddings: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: Option<f32>,
}

/// How the tokens' states become one vector.
#[derive(Clone, Copy)]
pub(crate) enum Pooling {
    Mean,
    First,
    Max,
}

pub(crate) struct Bert {
    tensors: Tensors,
    words: Place,
    vocabulary_size: usize,
    /// What is added to a word at each position.
    positions: Array2<f32>,
    norm: LayerNorm,
    layers: Vec<Layer>,
    pooling: Pooling,
}

struct Layer {
    head_size: usize,
    query: Linear,
    key: Linear,
    value: Linear,
    attention_output: Linear,
    attention_norm: LayerNorm,
    intermediate: Linear,
    output: Linear,
    output_norm: LayerNorm,
}

struct Linear {
    weight: Array2<f32>,
    bias: Array1<f32>,
}

struct LayerNorm {
    weight: Array1<f32>,
    bias: Array1<f32>,
    epsilon: f32,
}

impl Bert {
    pub(crate) fn load(tensors: Tensors, config: &Config, pooling: Pooling) -> Result<Self> {
        let width = config.hidden_size;
        let has_heads = width > 0 && width.is_multiple_of(config.num_attention_heads);
        ensure!(has_heads && config.type_vocab_size > 0 && config.max_position_embeddings > 2, "its sizes do not fit");

        let positions =
            tensors.matrix("embeddings.position_embeddings.weight", config.max_position_embeddings, width)?;
        let segments = tensors.matrix("embeddings.token_type_embeddings.weight", config.type_vocab_size, width)?;
        let layers = (0..config.num_hidden_layers).map(|number| Layer::load(&tensors, config, number));
        Ok(Self {
            words: tensors.find("embeddings.word_embeddings.weight", &[config.vocab_size, width])?,
            vocabulary_size: config.vocab_size,
            positions: positions + segments.row(0),
            norm: LayerNorm::load(&tensors, "embeddings.LayerNorm", config)?,
            layers: layers.collect::<Result<_>>()?,
            tensors,
            pooling,
        })
    }

    pub(crate) fn max_tokens(&self) -> usize {
        self.positions.nrows()
    }

    pub(crate) fn encode(&self, tokens: &[usize]) -> Result<Vec<f32>> {
        let width = self.positions.ncols();
        let mut states = self.positions.slice(s![..tokens.len(), ..]).to_owned();
        for (mut state, token) in states.rows_mut().into_iter().zip(tokens) {
            ensure!(*token < self.vocabulary_size, "its tokenizer is another model's");
            state += &Array1::from(self.tensors.read(&self.words, token * width, width)?);
        }

        let states = self.layers.iter().fold(self.norm.apply(states), |states, layer| layer.apply(&states));
        let pooled = match self.pooling {
            Pooling::Mean => states.sum_axis(Axis(0)) / tokens.len() as f32,
            Pooling::First => states.row(0).to_owned(),
            Pooling::Max => states.fold_axis(Axis(0), f32::MIN, |max, value| max.max(*value)),
        };
        ensure!(pooled.iter().all(|value| value.is_finite()), "its weights are damaged");
        Ok(pooled.to_vec())
    }
}

impl Layer {
    fn load(tensors: &Tensors, config: &Config, number: usize) -> Result<Self> {
        let (width, inner) = (config.hidden_size, config.intermediate_size);
        let linear = |name: &str, inputs, outputs| -> Result<Linear> {
            let weight = tensors.matrix(&format!("encoder.layer.{number}.{name}.weight"), outputs, inputs)?;
            Ok(Linear { weight, bias: tensors.vector(&format!("encoder.layer.{number}.{name}.bias"), outputs)? })
        };
        let norm = |name: &str| LayerNorm::load(tensors, &format!("encoder.layer.{number}.{name}"), config);
        Ok(Self {
            head_size: width / config.num_attention_heads,
            query: linear("attention.self.query", width, width)?,
            key: linear("attention.self.key", width, width)?,
            value: linear("attention.self.value", width, width)?,
            attention_output: linear("attention.output.dense", width, width)?,
            attention_norm: norm("attention.output.LayerNorm")?,
            intermediate: linear("intermediate.dense", width, inner)?,
            output: linear("output.dense", inner, width)?,
            output_norm: norm("output.LayerNorm")?,
        })
    }

    fn apply(&self, states: &Array2<f32>) -> Array2<f32> {
        let attended = self.attention_norm.apply(self.attention_output.apply(&self.attend(states)) + states);
        let inner = self.intermediate.apply(&attended).mapv_into(gelu);
        self.output_norm.apply(self.output.apply(&inner) + &attended)
    }

    fn attend(&self, states: &Array2<f32>) -> Array2<f32> {
        let queries = self.query.apply(states) / (self.head_size as f32).sqrt();
        let keys = self.key.apply(states);
        let mut values = self.value.apply(states);

        for start in (0..states.ncols()).step_by(self.head_size) {
            let head = s![.., start..start + self.head_size];
            let mut attention = queries.slice(head).dot(&keys.slice(head).t());
            attention.rows_mut().into_iter().for_each(softmax);
            let mixed = attention.dot(&values.slice(head));
            values.slice_mut(head).assign(&mixed);
        }
        values
    }
}

impl Linear {
    fn apply(&self, inputs: &Array2<f32>) -> Array2<f32> {
        inputs.dot(&self.weight.t()) + &self.bias
    }
}

impl LayerNorm {
    fn load(tensors: &Tensors, name: &str, config: &Config) -> Result<Self> {
        Ok(Self {
            weight: tensors.vector(&format!("{name}.weight"), config.hidden_size)?,
            bias: tensors.vector(&format!("{name}.bias"), config.hidden_size)?,
            epsilon: config.layer_norm_eps.unwrap_or(1e-12),
        })
    }

    fn apply(&self, mut states: Array2<f32>) -> Array2<f32> {
        let width = states.ncols() as f32;
        for mut state in states.rows_mut() {
            state -= state.sum() / width;
            state /= (state.dot(&state) / width + self.epsilon).sqrt();
        }
        states * &self.weight + &self.bias
    }
}

fn softmax(mut scores: ArrayViewMut1<f32>) {
    let max = scores.fold(f32::MIN, |max, score| max.max(*score));
    scores.mapv_inplace(|score| (score - max).exp());
    scores /= scores.sum();
}

/// With erf by Abramowitz and Stegun's 7.1.28. It is right to six places, and needs no call, so loops over it vectorise.
fn gelu(x: f32) -> f32 {
    const COEFFICIENTS: [f32; 7] = [4.30638e-5, 2.765672e-4, 1.520143e-4, 9.270527e-3, 4.228201e-2, 7.052308e-2, 1.0];
    let z = x.abs() * std::f32::consts::FRAC_1_SQRT_2;
    let polynomial = COEFFICIENTS.iter().fold(0.0, |sum, coefficient| sum * z + coefficient);
    let erf = 1.0 - 1.0 / polynomial.powi(16);
    0.5 * (x + x.abs() * erf)
}
