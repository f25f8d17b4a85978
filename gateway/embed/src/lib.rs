//! The arithmetic of search by meaning. It is a crate of its own so that every build can optimise it.

mod bert;
mod folder;
mod process;
mod tensors;
mod tokenizer;
mod vectors;

pub use folder::{OPTIONAL_FILES, SETTINGS_FILES, WEIGHTS_FILE, check_settings};
pub use process::{BACKGROUND_FLAG, SUBCOMMAND, run};
pub use vectors::{Key, Vectors};
