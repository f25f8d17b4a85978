//! How search by meaning is doing.

use std::fmt;

use serde::{Deserialize, Serialize};

const BAR_WIDTH: u64 = 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EmbeddingStatus {
    pub model: String,
    pub progress: Option<EmbeddingProgress>,
    /// Why search goes by words alone.
    pub problem: Option<EmbeddingProblem>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum EmbeddingProgress {
    /// In bytes. `total` is 0 while it is not known.
    Downloading { done: u64, total: u64 },
    /// In tools.
    Indexing { done: u64, total: u64 },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("search goes by words alone, since {cause}; {remedy}")]
pub struct EmbeddingProblem {
    pub cause: String,
    pub remedy: String,
}

impl EmbeddingStatus {
    /// For one that has no problem.
    pub fn summary(&self) -> String {
        let progress = self.progress.map(|progress| format!("; {progress}")).unwrap_or_default();
        format!("Search by meaning uses {}{progress}", self.model)
    }
}

impl EmbeddingProgress {
    /// What is waited for, with a bar.
    pub fn as_bar(self) -> String {
        let (Self::Downloading { done, total } | Self::Indexing { done, total }) = self;
        let filled = (done.min(total) * BAR_WIDTH).checked_div(total).unwrap_or(0);
        let bar: String = (0..BAR_WIDTH).map(|cell| if cell < filled { '█' } else { '░' }).collect();
        let subject = if matches!(self, Self::Downloading { .. }) { "the model" } else { "embeddings" };
        format!("{subject} {bar} {}", self.amount())
    }

    fn amount(self) -> String {
        match self {
            Self::Downloading { done, total: 0 } => format!("{} MB", done / 1_000_000),
            Self::Downloading { done, total } => format!("{} of {} MB", done / 1_000_000, total / 1_000_000),
            Self::Indexing { done, total } => format!("{done} of {total} tools"),
        }
    }
}

impl fmt::Display for EmbeddingProgress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Downloading { .. } => write!(formatter, "the model is being downloaded ({})", self.amount()),
            Self::Indexing { .. } => write!(formatter, "tools are being embedded ({})", self.amount()),
        }
    }
}
