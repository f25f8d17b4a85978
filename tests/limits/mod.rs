//! Both sides of each row of `docs/limits.md`, under a cap on memory. A test names its row in a line `Limit: ROW`.

mod input;
