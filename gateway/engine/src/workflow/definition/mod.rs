//! A workflow before it runs.
//!
//! `document` describes the file, and `check` validates it alone. `load` reads the files that it names, `inputs` checks
//! the values that it is given, and `graph` says what each step waits for.

mod check;
mod check_expressions;
pub(super) mod document;
pub(super) mod graph;
mod input_declaration;
mod inputs;
pub(super) mod load;
