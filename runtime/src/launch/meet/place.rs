//! Where rank 0 listens.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;
use std::{fmt, io};

use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio_util::either::Either;

/// A host that vanishes closes no connection. Its kernel's silence is noticed by probes that begin after this long.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(60);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);
/// Every rank may connect at once. The kernel cuts this to its own limit.
const BACKLOG: i32 = 65_535;

pub type Connection = Either<TcpStream, UnixStream>;

/// A meeting address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    host: String,
    port: u16,
    /// The address is only a name for an abstract Unix socket, so no port is opened.
    portless: bool,
}

impl Place {
    /// Reads `host:port`. With `one_host`, the launcher has said that every rank is on this host.
    pub fn parse(address: &str, one_host: bool) -> Option<Self> {
        let (host, port) = match address.parse::<SocketAddr>() {
            Ok(address) => (address.ip().to_string(), address.port()),
            Err(_) => {
                let (host, port) = address.split_once(':')?;
                let is_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
                (host.chars().all(is_name).then(|| host.to_ascii_lowercase())?, port.parse().ok()?)
            }
        };
        let host = if host == "localhost" { Ipv4Addr::LOCALHOST.to_string() } else { host };
        (!host.is_empty() && port != 0).then_some(Self { host, port, portless: one_host && cfg!(target_os = "linux") })
    }

    /// Whether only this host can reach the place.
    pub fn is_local(&self) -> bool {
        self.portless || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    pub async fn connect(&self) -> io::Result<Connection> {
        if self.portless {
            return UnixStream::connect(self.abstract_name()).await.map(Either::Right);
        }
        tune(TcpStream::connect((self.host.as_str(), self.port)).await?)
    }

    /// Listens on the address, or for a name on all addresses: a host's own name often resolves late, or to loopback.
    pub fn listen(&self) -> io::Result<Listener> {
        if self.portless {
            return UnixListener::bind(self.abstract_name()).map(Listener::Unix);
        }
        let listener = match self.host.parse() {
            Ok(ip) => self.bind(ip),
            Err(_) => self.bind(Ipv6Addr::UNSPECIFIED.into()).or_else(|_| self.bind(Ipv4Addr::UNSPECIFIED.into())),
        };
        listener.map(Listener::Tcp)
    }

    fn bind(&self, ip: IpAddr) -> io::Result<TcpListener> {
        let address = SocketAddr::new(ip, self.port);
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if ip.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.set_reuse_address(true)?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        TcpListener::from_std(socket.into())
    }

    /// Like a port, the name is one to a host, whatever the host is called.
    fn abstract_name(&self) -> String {
        format!("\0twinrail-meet-{}", self.port)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

pub enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener),
}

impl Listener {
    pub async fn accept(&self) -> io::Result<Connection> {
        match self {
            Self::Tcp(listener) => tune(listener.accept().await?.0),
            Self::Unix(listener) => Ok(Either::Right(listener.accept().await?.0)),
        }
    }
}

fn tune(stream: TcpStream) -> io::Result<Connection> {
    stream.set_nodelay(true)?;
    let probes = TcpKeepalive::new().with_time(KEEPALIVE_IDLE).with_interval(KEEPALIVE_INTERVAL);
    SockRef::from(&stream).set_tcp_keepalive(&probes)?;
    Ok(Either::Left(stream))
}
