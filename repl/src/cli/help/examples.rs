//! The examples in each command's help and man page.

/// What follows `clotho`, and what it does.
pub(crate) type Example = (&'static str, &'static str);

/// A command with subcommands shows the first few of theirs.
const MAX_EXAMPLES: usize = 3;

const EXAMPLES: &[Example] = &[
    ("mcp search context7", "Find servers whose name has that word"),
    ("mcp install io.github.upstash/context7", "Install a server by its full name"),
    ("mcp add files -- npx -y @modelcontextprotocol/server-filesystem ~/code", "Add a local server"),
    ("mcp add tracker https://mcp.example.com/mcp", "Add a remote server"),
    ("mcp list --check", "Fail unless every enabled server works"),
    ("mcp install ./server.json --set ROOT=/srv/docs --yes", "Install from a file, with no questions"),
    ("mcp update", "Show and apply the newer versions"),
    (r#"mcp add-json time '{"command": "uvx", "args": ["mcp-server-time"]}'"#, "Paste an entry from a README"),
    ("mcp get tracker", "See why a server does not work"),
    ("mcp import --dry-run", "Show what your other clients' files would add"),
    ("mcp import .cursor/mcp.json --sandbox", "Import one file, and confine its local servers"),
    ("mcp auth tracker", "Log in, in your browser"),
    ("mcp auth tracker --no-browser", "Log in over SSH"),
    ("mcp sandbox --all", "Hide your logins from every local server"),
    ("mcp sandbox files --write ~/code --network none", "Limit one to a folder, with no network"),
    ("mcp restart --all", "Restart every server"),
    ("mcp diff tracker", "See what has changed in a server's tools"),
    ("mcp connect claude-code", "Give Claude Code every server's tools"),
    ("mcp connect cursor --toolset review --read-only", "Give Cursor only some"),
    ("mcp serve --toolset review", "Serve one toolset"),
    ("tools 'create an issue'", "Search by what a tool does"),
    ("tools files.read_text_file", "Show one tool's parameters"),
    ("call files.read_text_file path=README.md", "Give arguments as key=value"),
    (r#"call tracker.list_issues '{"labels": ["bug"]}' --json"#, "Give them as JSON, and print the whole result"),
    (r#"pipe "read 'package.json' |> json |> jq '.name'""#, "Pass each step's value to the next"),
    ("code 'return await tools.files.list_directory({path: \".\"})'", "Call tools from JavaScript"),
    ("code report.js --json", "Run a file, and print its value, logs and calls"),
    ("pipe --verbs issues", "Search the verbs"),
    ("resources files:file:///notes.txt", "Print one resource"),
    ("permission set 'bash(git status*)' allow", "Stop asking about one command"),
    ("permission set 'tracker__delete_*' deny", "Refuse some of a server's tools"),
    ("calls --outcome denied --since 2h", "See what was refused lately"),
    ("secret set GITHUB_TOKEN", "Store the value that a config reads as ${GITHUB_TOKEN}"),
    ("toolset add review files 'tracker__get_*' --read-only", "Select a server and some of another's tools"),
    ("token --toolset review --expires 30d", "Make a token for one toolset"),
    ("agent 'Fix the failing test' --allow 'bash(cargo test*)'", "Let it run the tests without asking"),
    ("chats search migration", "Find a chat"),
    ("profile add", "Set up a model, by answering questions"),
    ("profile add local --provider ollama --model qwen3", "Set one up in one line"),
    ("usage --since 7d", "Show the last week"),
    ("flow review.yaml --check", "Check a workflow file"),
    ("flow review.yaml --allow tracker", "Run it, and allow one server's tools"),
    ("flow report.yaml --input repo=web --detach", "Give it an input, and leave it to the daemon"),
    ("runs 3f2a -f", "Follow a run, and print its answer"),
    ("runs cancel 3f2a", "Cancel a run"),
    ("goal 'Summarise the open issues' --dry-run", "See the workflow before it runs"),
    ("jobs run nightly", "Try the job in ~/.clotho/jobs/nightly.yaml"),
    ("jobs show nightly", "Read its last output"),
    ("ui", "See servers, calls and runs in your browser"),
    ("ui --no-browser --port 7700", "Print its address, to open through ssh -L 7700:127.0.0.1:7700"),
    ("logs tracker -f", "Follow what one server prints"),
    ("service install", "Keep the daemon running, from your next login too"),
    ("daemon --http 8080", "Also serve MCP over HTTP on a loopback port"),
    ("bundle validate examples/bundle", "Check a folder with a manifest.yaml"),
    ("bundle pack examples/bundle", "Make an archive of it"),
    ("bundle deploy --target kubernetes --image REF", "Print a manifest for Kubernetes"),
    ("uninstall --purge", "Also revoke your logins, and delete all that clotho has stored"),
    ("completions zsh", "Print the script, to save in a folder of $fpath"),
    ("help mcp add", "Explain one command"),
];

/// Those of the command at `path`, which is empty for clotho itself.
pub(crate) fn examples_of(path: &[&str]) -> Vec<Example> {
    if path.is_empty() {
        return super::groups::TOP_LEVEL.iter().flat_map(|group| group.examples).copied().collect();
    }

    let is_of_command = |(line, _): &&Example| line.split(' ').take(path.len()).eq(path.iter().copied());
    EXAMPLES.iter().filter(is_of_command).take(MAX_EXAMPLES).copied().collect()
}
