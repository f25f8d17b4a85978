//! What is wrong with the HTTP endpoint, and who can use it.

use clotho_shared::Home;
use clotho_shared::config::Config;
use clotho_shared::wire::Status;

use super::Report;

impl Report {
    pub(super) fn check_endpoint(&mut self, status: Status, home: &Home) {
        // A config that does not load has been reported already.
        let settings = Config::load(&home.config()).unwrap_or_default().settings.http;
        match (status.http_problem, status.http) {
            (Some(problem), _) => self.warning("http", problem.cause, problem.remedy),
            (None, Some(url)) => self.ok("http", format!("it serves MCP at {url}")),
            (None, None) if settings.oauth.is_some() && settings.listen.is_none() => {
                self.warning("http", "`http.oauth` has no effect, since the endpoint is off", "set `http.listen`");
            }
            (None, None) => {}
        }

        if let Some(oauth) = settings.oauth.filter(|oauth| oauth.toolsets.is_none()) {
            let finding = format!("everyone who can log in at {} has every server's tools", oauth.issuer);
            self.warning("http", finding, "to limit that, map scopes to toolsets in `http.oauth.toolsets`");
        }
    }
}
