//! A second connection to a stateless server, over the legacy protocol.

use std::sync::Arc;

use clotho_shared::config::{Era, Transport as TransportKind};

use super::{Connection, Target};
use crate::error::UpstreamError;
use crate::pool::Server;
use crate::transport::{Channel, Transport};

pub(super) enum LegacyConnection {
    Untried,
    Open(Arc<Connection>),
    Refused,
}

impl LegacyConnection {
    fn should_connect(&self) -> bool {
        match self {
            Self::Untried => true,
            Self::Open(connection) => connection.channel.mux.has_ended(),
            Self::Refused => false,
        }
    }
}

impl Connection {
    /// The connection to use for a client that expects requests. A server that speaks both protocols may have tools
    /// that can send requests only over the legacy one, as they would if that client called it directly. Over HTTP a
    /// second connection is cheap; a second child would not be.
    pub(crate) async fn legacy(self: Arc<Self>, server: &Arc<Server>) -> Arc<Self> {
        let Transport::Streamable(transport) = &self.channel.transport else { return self };
        if self.negotiated.era == Era::Initialize || server.spec.entry.era.is_some() {
            return self;
        }

        let mut legacy = self.legacy.lock().await;
        if legacy.should_connect() {
            let target = Target::Remote(transport.remote.clone());
            let opened =
                Self::open_as(server, &target, TransportKind::StreamableHttp, None, Some(Era::Initialize)).await;
            *legacy = match opened {
                Ok(connection) => LegacyConnection::Open(Arc::new(connection)),
                Err(UpstreamError::Rpc(_) | UpstreamError::Http { .. }) => LegacyConnection::Refused,
                Err(_) => LegacyConnection::Untried,
            };
        }

        match &*legacy {
            LegacyConnection::Open(connection) => connection.clone(),
            LegacyConnection::Untried | LegacyConnection::Refused => self.clone(),
        }
    }

    /// The connection's own channel, and the legacy one if that is open.
    pub(super) fn channels(&self) -> Vec<Arc<Channel>> {
        let mut channels = vec![self.channel.clone()];
        if let Ok(legacy) = self.legacy.try_lock()
            && let LegacyConnection::Open(connection) = &*legacy
        {
            channels.push(connection.channel.clone());
        }
        channels
    }
}
