//! The least that any gateway must do: a relay on one thread that parses nothing, checks nothing and logs nothing. It
//! relies on each request arriving in one piece, and on the server answering in order.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, IoSlice, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use memchr::memmem;
use rustix::buffer::spare_capacity;
use rustix::event::epoll;

const ACCEPTED: &[u8] = b"HTTP/1.1 202 \r\ncontent-length: 0\r\n\r\n";
const BUFFER_BYTES: usize = 1 << 16;

/// Gives each request's body to a stdio server, and each line of that server to the client that has waited longest.
pub(crate) fn relay_to_stdio(port: u16) -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    let mut server = command.args(["stdio", "1", "0"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut to_server = server.stdin.take().context("no pipe")?;
    let mut from_server = BufReader::with_capacity(BUFFER_BYTES, server.stdout.take().context("no pipe")?);

    let listener = TcpListener::bind(("127.0.0.1", port))?;
    let mut poller = Poller::new()?;
    let listener_id = poller.watch(&listener)?;
    let server_id = poller.watch(from_server.get_ref())?;

    let mut clients = HashMap::new();
    let mut waiting = VecDeque::new();
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut requests = Vec::new();
    let mut reply = Vec::new();
    loop {
        for id in poller.wait()? {
            if id == listener_id {
                let client = without_delay(listener.accept()?.0)?;
                clients.insert(poller.watch(&client)?, client);
            } else if id == server_id {
                from_server.fill_buf()?;
                while !from_server.buffer().is_empty() {
                    reply.clear();
                    from_server.read_until(b'\n', &mut reply)?;
                    send_reply(&clients[&waiting.pop_front().context("nobody asked")?], &reply)?;
                }
            } else if let Ok(length @ 1..) = (&clients[&id]).read(&mut buffer) {
                let head_length = memmem::find(&buffer[..length], b"\r\n\r\n").context("half a request")?;
                let body = &buffer[head_length + 4..length];
                if body.starts_with(br#"{"jsonrpc":"2.0","id""#) {
                    requests.extend_from_slice(body);
                    requests.push(b'\n');
                    waiting.push_back(id);
                } else {
                    (&clients[&id]).write_all(ACCEPTED)?;
                }
            } else {
                clients.remove(&id);
            }
        }

        to_server.write_all(&requests)?;
        requests.clear();
    }
}

/// Copies bytes both ways, between each client and a connection of its own to an HTTP server.
pub(crate) fn relay_to_http(port: u16, server: &str) -> Result<()> {
    let listener = TcpListener::bind(("127.0.0.1", port))?;
    let mut poller = Poller::new()?;
    let listener_id = poller.watch(&listener)?;

    // Each stream, with the id of the one at the relay's other side.
    let mut streams = HashMap::new();
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        for id in poller.wait()? {
            if id == listener_id {
                let client = without_delay(listener.accept()?.0)?;
                let server = without_delay(TcpStream::connect(server)?)?;
                let client_id = poller.watch(&client)?;
                let server_id = poller.watch(&server)?;
                streams.extend([(client_id, (client, server_id)), (server_id, (server, client_id))]);
                continue;
            }

            let Some((stream, other_id)) = streams.get_mut(&id) else { continue };
            let other_id = *other_id;
            if let Ok(length @ 1..) = stream.read(&mut buffer) {
                (&streams[&other_id].0).write_all(&buffer[..length])?;
            } else {
                streams.remove(&id);
                streams.remove(&other_id);
            }
        }
    }
}

fn send_reply(mut client: &TcpStream, reply: &[u8]) -> Result<()> {
    let head = format!("HTTP/1.1 200 \r\ncontent-length: {}\r\n\r\n", reply.len());
    let written = client.write_vectored(&[IoSlice::new(head.as_bytes()), IoSlice::new(reply)])?;
    Ok(client.write_all(&reply[written - head.len()..])?)
}

fn without_delay(stream: TcpStream) -> Result<TcpStream> {
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Says which of its descriptors can be read.
struct Poller {
    epoll: OwnedFd,
    events: Vec<epoll::Event>,
}

impl Poller {
    fn new() -> Result<Self> {
        Ok(Self { epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?, events: Vec::with_capacity(64) })
    }

    fn watch(&self, source: &impl AsFd) -> Result<RawFd> {
        let id = source.as_fd().as_raw_fd();
        epoll::add(&self.epoll, source, epoll::EventData::new_u64(id as u64), epoll::EventFlags::IN)?;
        Ok(id)
    }

    fn wait(&mut self) -> Result<Vec<RawFd>> {
        self.events.clear();
        epoll::wait(&self.epoll, spare_capacity(&mut self.events), None)?;
        Ok(self.events.iter().map(|event| event.data.u64() as RawFd).collect())
    }
}
