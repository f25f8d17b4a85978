//! What keeps a session from using one of its servers, and how that is worded.

use clotho_gateway_base::error::{Describe, Remedy, display_with_remedy};
use clotho_gateway_upstream::UpstreamError;
use clotho_shared::text::one_line;

pub(super) const UNTRUSTED: &str = "it is from this project; run `clotho trust` to use it";
/// With room for a hint about the server's sandbox.
const MAX_ERROR_LENGTH: usize = 800;

/// Why a server cannot be used.
#[derive(Debug)]
pub enum ServerProblem {
    Starting { server: String },
    Disabled { server: String },
    Untrusted { server: String },
    Invalid { server: String, error: String },
    Down { server: String, error: Option<UpstreamError> },
}

impl ServerProblem {
    pub fn server(&self) -> &str {
        let (Self::Starting { server }
        | Self::Disabled { server }
        | Self::Untrusted { server }
        | Self::Invalid { server, .. }
        | Self::Down { server, .. }) = self;
        server
    }
}

impl Describe for ServerProblem {
    fn cause(&self) -> String {
        let unavailable =
            |server, cause: &str| format!("{server} is unavailable: {}", one_line(cause, MAX_ERROR_LENGTH));
        match self {
            Self::Starting { server } => format!("{server} is still starting"),
            Self::Disabled { server } => format!("{server} is disabled"),
            Self::Untrusted { server } => unavailable(server, UNTRUSTED),
            Self::Invalid { server, error } => unavailable(server, error),
            Self::Down { server, error: Some(error) } => unavailable(server, &error.summary()),
            Self::Down { server, error: None } => format!("{server} is unavailable"),
        }
    }

    fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::Disabled { server } => Some(Remedy::EnableServer { server: server.clone() }),
            Self::Down { server, error } => {
                error.as_ref().and_then(Describe::remedy).or_else(|| Some(Remedy::ReadLog { server: server.clone() }))
            }
            Self::Starting { .. } | Self::Untrusted { .. } | Self::Invalid { .. } => None,
        }
    }
}

display_with_remedy!(ServerProblem);

impl std::error::Error for ServerProblem {}
