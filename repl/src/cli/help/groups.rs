//! The groups in which help lists commands, the main job first.

use super::examples::Example;

pub(super) struct Group {
    pub(super) title: &'static str,
    /// The REPL and the shell each leave out those that they do not have.
    pub(super) commands: &'static [&'static str],
    /// Those that the first screen of help shows. It has no row to spare.
    pub(super) examples: &'static [Example],
}

pub(super) const TOP_LEVEL: &[Group] = &[
    Group {
        title: "Servers",
        commands: &["mcp", "secret", "trust", "toolset", "token"],
        examples: &[
            ("mcp search github", "Find a server in the MCP Registry"),
            ("mcp install NAME", "Install it, pinned and sandboxed"),
            ("mcp add NAME -- npx -y PACKAGE", "Add one by its command or URL"),
            ("mcp import", "Add those of your other MCP clients"),
            ("mcp connect claude-code", "Give another client all of them"),
        ],
    },
    Group {
        title: "Tools",
        commands: &["tools", "call", "code", "pipe", "prompts", "resources", "permission", "calls"],
        examples: &[("tools 'read a file'", "List or search tools"), ("call fs.read_file path=a.txt", "Call one")],
    },
    Group {
        title: "Chat",
        commands: &[
            "agent", "clear", "chat", "chats", "model", "profile", "context", "compact", "undo", "ps", "kill",
            "skills", "usage", "acp",
        ],
        examples: &[("", "Open the REPL; -c resumes a chat"), ("-p 'Review @main.rs'", "Print one answer")],
    },
    Group {
        title: "Workflows",
        commands: &["flow", "goal", "runs", "jobs"],
        examples: &[("flow review.yaml", "Run a workflow file")],
    },
    Group {
        title: "Daemon",
        commands: &["ui", "status", "doctor", "logs", "reload", "restart", "stop", "daemon", "service"],
        examples: &[("doctor", "Find problems, and suggest fixes")],
    },
    Group { title: "More", commands: &["bundle", "completions", "schema", "uninstall", "help", "exit"], examples: &[] },
];

pub(super) const MCP: &[Group] = &[
    Group { title: "Add servers", commands: &["search", "install", "add", "add-json", "import"], examples: &[] },
    Group {
        title: "Manage them",
        commands: &["list", "get", "update", "restart", "enable", "disable", "remove"],
        examples: &[],
    },
    Group { title: "Logins and safety", commands: &["auth", "logout", "sandbox", "diff", "approve"], examples: &[] },
    Group { title: "Other clients", commands: &["connect", "disconnect", "serve", "export", "files"], examples: &[] },
];
