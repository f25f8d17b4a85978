//! Which argument stands for a call of one of our own tools, in the REPL and in an editor.

/// Each tool, with its main argument and those that are too long to show.
const ARGUMENTS: [(&str, &str, &[&str]); 14] = [
    ("agent", "description", &["prompt"]),
    ("attach", "path", &[]),
    ("bash", "command", &[]),
    ("bash_output", "id", &[]),
    ("bash_stop", "id", &[]),
    ("edit", "path", &["old_string", "new_string"]),
    ("get", "url", &["headers"]),
    ("glob", "pattern", &[]),
    ("grep", "pattern", &[]),
    ("read", "path", &[]),
    ("run_code", "code", &[]),
    ("search_tools", "query", &[]),
    ("toolflow", "flow", &[]),
    ("write", "path", &["content"]),
];

pub struct TitleArguments {
    /// It is shown without its name.
    pub main: &'static str,
    pub hidden: &'static [&'static str],
}

impl TitleArguments {
    pub fn of(tool: &str) -> Option<Self> {
        ARGUMENTS.into_iter().find(|(name, ..)| *name == tool).map(|(_, main, hidden)| Self { main, hidden })
    }
}
