//! `ui`: opens the dashboard, or closes it.

use anyhow::Result;
use clotho_shared::wire::{CloseDashboard, OpenDashboard};
use clotho_shared::{Home, Secret, bail_usage, files};
use html_escape::encode_double_quoted_attribute;
use serde_json::json;
use url::Url;

use super::daemon::connect_if_running;
use crate::app::App;
use crate::cli::UiArgs;
use crate::{browser, terminal};

pub(super) async fn run(app: &mut App, args: UiArgs) -> Result<()> {
    if app.is_private {
        bail_usage!("the dashboard is served by the daemon, so it cannot be used with --no-daemon");
    }
    if args.stop {
        return stop(app).await;
    }

    let url = app.request(OpenDashboard { port: args.port }).await?.url;
    if args.format.json {
        terminal::print_json(&json!({"url": url}));
    } else {
        terminal::print(url.expose());
    }

    if args.no_browser {
        terminal::note("Open this address within 5 minutes. It works once.");
        return Ok(());
    }
    browser::open(write_redirect(&app.home, &url)?.as_str());
    terminal::note("If your browser does not show the dashboard, open this address within 5 minutes. It works once.");
    Ok(())
}

/// Other users and sandboxed servers can read a browser's command line, so the code goes in a file that they cannot.
fn write_redirect(home: &Home, url: &Secret) -> Result<Url> {
    let target = encode_double_quoted_attribute(url.expose());
    let page = format!(
        "<!doctype html>\n<title>clotho</title>\n<meta http-equiv=\"refresh\" content=\"0;url={target}\">\n\
         <a href=\"{target}\">Open the dashboard</a>\n"
    );

    let path = home.dashboard_redirect();
    files::write_atomically(&path, page.as_bytes())?;
    Ok(Url::from_file_path(path).expect("a home's path is absolute"))
}

async fn stop(app: &App) -> Result<()> {
    match connect_if_running(app).await? {
        Some(link) => _ = link.request(CloseDashboard {}).await?,
        // The next daemon would open it again.
        None => files::remove_if_present(&app.home.dashboard())?,
    }
    terminal::print("The dashboard is closed.");
    Ok(())
}
