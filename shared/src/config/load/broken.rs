//! A config that has never loaded. A typo elsewhere in it must not switch its sandboxes off.

use std::path::Path;

use crate::config::{Config, DefaultSandbox};
use crate::files;

impl Config {
    /// Makes this stand in for such a file, by the keys that its text has.
    pub fn assume_sandboxes_of(&mut self, broken: &Path) {
        let text = files::read_text(broken).ok().map(Option::unwrap_or_default);
        // Quotes, commas and spaces are what people get wrong, so they do not count.
        let keys =
            text.map(|text| text.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !":{}".contains(c), ""));

        if keys.as_ref().is_none_or(|keys| keys.contains("sandbox:")) {
            let reason = format!("fix {}, which may ask for a sandbox for it", broken.display());
            self.default_sandbox = DefaultSandbox::Unreadable(reason);
        }

        let after_key = keys.iter().flat_map(|keys| keys.split("sandbox:{").skip(1));
        let mut objects = after_key.filter_map(|rest| rest.split('}').next());
        self.confines_builtins = objects.any(|object| object.contains("enabled:true")).then(|| broken.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_key_counts_however_it_is_quoted() {
        for (text, holds_servers, confines_builtins) in [
            (r#"{"servers": {"a": {"args": ["--no-sandbox", "https://sandbox.example"]}}"#, false, false),
            (r#"{"mcp": {"sandbox": true}, oops}"#, true, false),
            (r#"{"sandbox": {"enabled": false}, "servers": {"a": {"enabled": true}}"#, true, false),
            ("{“sandbox”: {“memory_limit”: “1g”,\r\n“enabled”: true}}", true, true),
            ("{'sandbox': {'enabled': True}}", true, true),
        ] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, text).unwrap();
            let mut config = Config::default();
            config.assume_sandboxes_of(file.path());

            let assumed = (config.default_sandbox != DefaultSandbox::default(), config.confines_builtins.is_some());
            assert_eq!(assumed, (holds_servers, confines_builtins), "{text}");
        }
    }
}
