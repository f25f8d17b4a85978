//! How to remove the executable, which belongs to whatever installed it.

use std::path::Path;

use clotho_shared::files;
use clotho_shared::text::quoted;

/// Guesses the installer from the executable's real path.
pub(super) fn how_to_remove(executable: &Path) -> String {
    let path = executable.display().to_string();
    let name_after = |folder: &str| Some(quoted(path.split_once(folder)?.1.split('/').next()?).to_string());

    let command = if let Some(cache) = files::runner_cache_of(executable) {
        return format!("clotho itself runs from {cache}, so it is not installed.");
    } else if let Some(package) = name_after("/uv/tools/") {
        format!("uv tool uninstall {package}")
    } else if let Some(package) = name_after("/pipx/venvs/") {
        format!("pipx uninstall {package}")
    } else if let Some(package) = name_after("/lib/node_modules/") {
        format!("npm uninstall --global {package}")
    } else if let Some(formula) = name_after("/Cellar/") {
        format!("brew uninstall {formula}")
    } else if path.ends_with("/.cargo/bin/clotho") {
        "cargo uninstall clotho".into()
    } else if path == "/usr/bin/clotho" {
        "sudo apt remove clotho".into()
    } else {
        format!("rm {}", quoted(&path))
    };
    format!("To remove clotho itself, run: {command}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advice_names_the_installer() {
        for (path, advice) in [
            ("/home/me/.local/share/uv/tools/clotho/bin/clotho", "uv tool uninstall clotho"),
            ("/usr/lib/node_modules/clotho/node_modules/clotho-linux-x64/clotho", "npm uninstall --global clotho"),
            ("/home/me/.npm/_npx/1f/node_modules/clotho/clotho", "not installed."),
            ("/opt/homebrew/Cellar/clotho/0.2.0/bin/clotho", "brew uninstall clotho"),
            ("/home/me/.cargo/bin/clotho", "cargo uninstall clotho"),
            ("/usr/bin/clotho", "sudo apt remove clotho"),
            ("/home/me/my bin/clotho", "rm '/home/me/my bin/clotho'"),
        ] {
            let given = how_to_remove(Path::new(path));
            assert!(given.ends_with(advice), "{given}");
        }
    }
}
