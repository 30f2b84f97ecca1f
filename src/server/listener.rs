//! TCP and unix sockets that accept connections.

use std::{
    fs::Permissions,
    io,
    net::{SocketAddr, ToSocketAddrs},
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::net::{TcpListener, TcpStream, UnixListener, UnixSocket, UnixStream};
use tokio_util::either::Either;

use crate::{
    address::Address,
    fs::{self, SocketPath},
    limits,
    workdir::Lock,
};

/// The mode of a socket that only this user may use.
pub const PRIVATE: u32 = 0o600;

const BACKLOG: u32 = 1024;

/// Out of descriptors, `accept` fails at once for as long as that lasts.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

pub type Stream = Either<TcpStream, UnixStream>;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}")]
pub struct ListenError {
    address: Address,
    cause: io::Error,
}

/// A place to listen, known well enough to tell who could reach it.
#[derive(Debug)]
pub enum Endpoint {
    Tcp(SocketAddr),
    Unix(PathBuf),
    /// Bound by the service manager, like the next.
    InheritedTcp(std::net::TcpListener, SocketAddr),
    InheritedUnix(std::os::unix::net::UnixListener, PathBuf),
}

impl Endpoint {
    /// A host with several addresses stands for its first IPv4 one, if it has any.
    pub fn resolve(address: &Address) -> Result<Self, ListenError> {
        match address {
            Address::Unix(path) => Ok(Self::Unix(path.clone())),
            Address::Tcp { host, port } => (host.as_str(), *port)
                .to_socket_addrs()
                .map(|found| found.min_by_key(SocketAddr::is_ipv6))
                .and_then(|first| first.ok_or_else(|| io::Error::other("the host has no address")))
                .map(Self::Tcp)
                .map_err(|cause| ListenError {
                    address: address.clone(),
                    cause,
                }),
        }
    }

    pub fn address(&self) -> Address {
        match self {
            Self::Tcp(socket) | Self::InheritedTcp(_, socket) => tcp_address(*socket),
            Self::Unix(path) | Self::InheritedUnix(_, path) => Address::Unix(path.clone()),
        }
    }

    pub fn is_tcp(&self) -> bool {
        matches!(self, Self::Tcp(_) | Self::InheritedTcp(..))
    }

    pub fn is_beyond_loopback(&self) -> bool {
        matches!(self, Self::Tcp(socket) | Self::InheritedTcp(_, socket)
            if !socket.ip().to_canonical().is_loopback())
    }

    /// `mode` is for a unix socket that this call creates.
    pub async fn listen(self, mode: u32) -> Result<Listener, ListenError> {
        let address = self.address();
        let listening = self.open(mode).await;
        listening.map_err(|cause| ListenError { address, cause })
    }

    async fn open(self, mode: u32) -> io::Result<Listener> {
        let mut address = self.address();
        let mut claim = None;
        let socket = match self {
            Self::Tcp(socket) => {
                let socket = TcpListener::bind(socket).await?;
                address = tcp_address(socket.local_addr()?);
                Either::Left(socket)
            }
            Self::Unix(path) => {
                let claim = claim.insert(Claim::take(&path)?);
                Either::Right(bind_unix(&path, mode, claim).await?)
            }
            Self::InheritedTcp(socket, _) => {
                socket.set_nonblocking(true)?;
                Either::Left(TcpListener::from_std(socket)?)
            }
            Self::InheritedUnix(socket, _) => {
                socket.set_nonblocking(true)?;
                Either::Right(UnixListener::from_std(socket)?)
            }
        };
        Ok(Listener {
            _claim: claim,
            socket,
            address,
        })
    }
}

fn tcp_address(socket: SocketAddr) -> Address {
    Address::Tcp {
        host: socket.ip().to_string(),
        port: socket.port(),
    }
}

/// Dropping it removes the socket file, if it made one.
#[derive(Debug)]
pub struct Listener {
    _claim: Option<Claim>,
    socket: Either<TcpListener, UnixListener>,
    address: Address,
}

impl Listener {
    /// With the port that the kernel chose, if 0 was asked for.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Waits for a connection, through any number of failures.
    pub async fn accept(&self) -> Stream {
        loop {
            match self.try_accept().await {
                Ok(stream) => return stream,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!(address = %self.address, %error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn try_accept(&self) -> io::Result<Stream> {
        match &self.socket {
            Either::Left(tcp) => {
                let (stream, _) = tcp.accept().await?;
                stream.set_nodelay(true)?;
                Ok(Either::Left(stream))
            }
            Either::Right(unix) => Ok(Either::Right(unix.accept().await?.0)),
        }
    }
}

/// The right to a socket's path. Without it, two daemons that start together could each take the
/// other's new socket for a stale one.
#[derive(Debug)]
struct Claim {
    _lock: Lock,
    /// The lock file, then the socket once it is bound.
    files: Vec<PathBuf>,
}

impl Claim {
    fn take(socket: &Path) -> io::Result<Self> {
        if fs_err::symlink_metadata(socket).is_ok_and(|found| !found.file_type().is_socket()) {
            let occupied = "something other than a socket has that name";
            return Err(io::Error::other(occupied));
        }
        fs::create_private_dir(socket.parent().unwrap_or(socket))?;
        let path = socket.with_added_extension("lock");
        fs::private_file().open(&path)?;
        Ok(Self {
            _lock: Lock::exclusive(&path)?.ok_or_else(in_use)?,
            files: vec![path],
        })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        for path in self.files.iter().rev() {
            // Whatever stays behind, the next start replaces.
            let _ = fs_err::remove_file(path);
        }
    }
}

async fn bind_unix(path: &Path, mode: u32, claim: &mut Claim) -> io::Result<UnixListener> {
    // The real path is the one that `ss` should show, where it fits.
    let short = (path.as_os_str().len() > limits::SOCKET_PATH).then(|| SocketPath::new(path));
    let short = short.transpose()?;
    let name = short.as_ref().map_or(path, AsRef::as_ref);
    match UnixStream::connect(name).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
            fs_err::remove_file(path)?
        }
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
        _ => return Err(in_use()),
    }
    let socket = UnixSocket::new_stream()?;
    socket.bind(name)?;
    claim.files.push(path.to_owned());
    // Nobody can connect before `listen`, so the umask's mode is never in force.
    fs_err::set_permissions(path, Permissions::from_mode(mode))?;
    socket.listen(BACKLOG)
}

fn in_use() -> io::Error {
    io::Error::new(io::ErrorKind::AddrInUse, "another process listens there")
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn listen(path: &Path) -> Result<Listener, ListenError> {
        Endpoint::Unix(path.to_owned()).listen(0o660).await
    }

    #[tokio::test]
    async fn a_long_path_gets_its_mode_and_is_cleaned_up() {
        let root = tempfile::tempdir().unwrap();
        let directory = root.path().join("long name ".repeat(20));
        let path = directory.join("d.sock");
        let listener = listen(&path).await.unwrap();
        let mode = fs_err::metadata(&path).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o660);
        UnixStream::connect(&SocketPath::new(&path).unwrap())
            .await
            .unwrap();
        drop(listener);
        assert!(fs::children(&directory).unwrap().is_empty());
    }

    #[tokio::test]
    async fn only_a_stale_socket_is_replaced() {
        let root = tempfile::tempdir().unwrap();
        let [stale, foreign, file] =
            ["stale", "foreign", "file"].map(|name| root.path().join(name));
        let never_listened = UnixSocket::new_stream().unwrap();
        never_listened.bind(&stale).unwrap();
        let _ours = listen(&stale).await.unwrap();
        let _theirs = UnixListener::bind(&foreign).unwrap();
        for live in [&stale, &foreign] {
            let error = listen(live).await.unwrap_err();
            assert_eq!(error.cause.kind(), io::ErrorKind::AddrInUse);
            UnixStream::connect(live).await.unwrap();
        }
        fs_err::write(&file, "precious").unwrap();
        listen(&file).await.unwrap_err();
        assert_eq!(fs_err::read(&file).unwrap(), b"precious");
    }

    #[test]
    fn tells_loopback_from_the_rest() {
        let beyond = |text: &str| {
            Endpoint::resolve(&text.parse().unwrap())
                .unwrap()
                .is_beyond_loopback()
        };
        for local in ["127.0.0.2:1", "[::1]:1", "[::ffff:127.0.0.1]:1", "unix:/a"] {
            assert!(!beyond(local), "{local}");
        }
        assert!(beyond("0.0.0.0:1") && beyond("[::]:1"));
    }
}
