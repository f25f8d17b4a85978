//! Taking connections until a drain begins.

use std::io;
use std::net::SocketAddr;

use axum::serve::Listener;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

pub(super) struct DrainingListener {
    listener: Option<TcpListener>,
    address: SocketAddr,
    draining: CancellationToken,
    /// Those that had connected when the listener closed.
    latecomers: Vec<(std::net::TcpStream, SocketAddr)>,
}

impl DrainingListener {
    pub(super) async fn bind(address: SocketAddr, draining: CancellationToken) -> io::Result<Self> {
        let listener = TcpListener::bind(address).await?;
        Ok(Self { address: listener.local_addr()?, listener: Some(listener), draining, latecomers: Vec::new() })
    }

    async fn next(&mut self) -> io::Result<(TcpStream, SocketAddr)> {
        if let Some(listener) = &mut self.listener
            && let Some(accepted) = self.draining.run_until_cancelled(Listener::accept(listener)).await
        {
            return Ok(accepted);
        }
        // Closing resets what waits in the backlog, and a proxy does not repeat a POST that it has sent.
        if let Some(listener) = self.listener.take().map(TcpListener::into_std).transpose()? {
            self.latecomers.extend(std::iter::from_fn(|| listener.accept().ok()));
        }
        let Some((stream, peer)) = self.latecomers.pop() else { return std::future::pending().await };
        stream.set_nonblocking(true)?;
        Ok((TcpStream::from_std(stream)?, peer))
    }
}

impl Listener for DrainingListener {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        loop {
            if let Ok((stream, peer)) = self.next().await {
                _ = stream.set_nodelay(true);
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }
}
