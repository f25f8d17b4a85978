//! What was worked out from each of many files, for a client that asks the same question whenever one of them changes.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clotho_shared::files::{self, Stamp};

/// It holds the answers to one question, which is the latest.
pub(crate) struct FileCache<Question, Answer> {
    question: Option<Question>,
    answers: HashMap<PathBuf, (Stamp, Answer)>,
}

impl<Question, Answer> Default for FileCache<Question, Answer> {
    fn default() -> Self {
        Self { question: None, answers: HashMap::new() }
    }
}

impl<Question: PartialEq, Answer> FileCache<Question, Answer> {
    pub(crate) fn set_question(&mut self, question: Question) {
        if self.question.as_ref() != Some(&question) {
            *self = Self { question: Some(question), answers: HashMap::new() };
        }
    }

    /// Calls `read` unless the file is as it was for its last answer. An error is not kept. This blocks.
    pub(crate) fn get(&mut self, path: &Path, read: impl FnOnce() -> Result<Answer>) -> Result<&Answer> {
        // Taken first, so that a change during the reading is noticed next time.
        let stamp = files::stamp(path);
        let entry = match self.answers.entry(path.into()) {
            Entry::Occupied(known) if known.get().0 == stamp => known,
            entry => entry.insert_entry((stamp, read()?)),
        };
        Ok(&entry.into_mut().1)
    }
}
