//! One provider instance of the engine's, from its stand-in's start to its shutdown.
//!
//! It gets a process with the first call that needs one. The first call that may leave a trace in
//! that process makes it the instance's for good, and the host then steps aside, so that the real
//! work does not depend on the monitor's life. Otherwise the process goes on to the next instance.

use std::{
    convert::Infallible,
    future::pending,
    io,
    path::PathBuf,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        UnixListener, UnixStream,
        unix::{WriteHalf, pipe},
    },
    sync::{Mutex, SetOnce},
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tonic::Code;

use super::{
    grpc::{Body, Reply},
    pool::Pool,
    provider::{EXIT_PATIENCE, Provider, SHUTDOWN},
    schema::Question,
    setting::Setting,
    stand_in::Order,
    transport::Link,
};

/// The streams that the engine opens with every instance. It makes no use of the broker.
const BROKER: &str = "/plugin.GRPCBroker/StartStream";
const STDIO: &str = "/plugin.GRPCStdio/StreamStdio";

/// How the methods begin that leave nothing behind in a provider.
const WITHOUT_TRACE: [&str; 5] = [
    "CallFunction",
    "GetFunctions",
    "GetMetadata",
    "PrepareProviderConfig",
    "Validate",
];

pub struct Instance {
    pool: Arc<Pool>,
    setting: Setting,
    /// Whether the setting is the one that the schema's key stands for.
    is_foreseen: bool,
    socket: PathBuf,
    provider: SetOnce<Arc<Provider>>,
    /// Its process can serve no other instance.
    is_used: AtomicBool,
    /// The engine has shut it down before it was used.
    is_released: AtomicBool,
    /// The socket now leads to the process.
    stepped_aside: CancellationToken,
}

impl Instance {
    pub fn new(pool: Arc<Pool>, setting: Setting, is_foreseen: bool, socket: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            pool,
            setting,
            is_foreseen,
            socket,
            provider: SetOnce::new(),
            is_used: false.into(),
            is_released: false.into(),
            stepped_aside: CancellationToken::new(),
        })
    }

    /// If this ends before the greeting, the stand-in becomes the real provider, and so the engine
    /// explains a provider that does not start.
    ///
    /// `stderr` is the stand-in's. The engine reads it to its end, so it misses no panic.
    pub async fn run(
        self: Arc<Self>,
        mut stand_in: UnixStream,
        stderr: pipe::Sender,
    ) -> io::Result<()> {
        let (mut from_stand_in, to_stand_in) = stand_in.split();
        let to_stand_in = Mutex::new(to_stand_in);
        let listener = UnixListener::bind(&self.socket)?;
        let serve = async {
            let greeting = self.greeting().await.ok_or(io::ErrorKind::Other)?;
            send(&to_stand_in, Order::Greet(greeting)).await?;
            self.serve(listener).await
        };
        let mut log = pin!(self.relay_log(&to_stand_in, stderr));
        let ended = tokio::select! {
            released = serve => released,
            ended = &mut log => ended,
            // The engine has killed it, and means the provider.
            _ = from_stand_in.read_u8() => {
                if let Some(provider) = self.provider.get() {
                    provider.kill();
                    let _ = timeout(EXIT_PATIENCE, log).await;
                }
                Err(io::ErrorKind::BrokenPipe.into())
            }
        };
        match self.provider.get() {
            Some(provider) if ended.is_ok() && !self.is_used.load(Relaxed) => {
                self.pool.put_back(Arc::clone(provider));
            }
            provider => provider.iter().for_each(|provider| provider.kill()),
        }
        let _ = fs_err::remove_file(&self.socket);
        send(&to_stand_in, Order::Exit).await
    }

    async fn greeting(&self) -> Option<String> {
        let protocol = match self.pool.schemas.protocol().filter(|_| self.is_foreseen) {
            Some(known) => known,
            None => self.link().await.ok()?.protocol,
        };
        Some(format!("1|{protocol}|unix|{}|grpc|", self.socket.display()))
    }

    /// Returns when the process has ended.
    async fn relay_log(
        &self,
        stand_in: &Mutex<WriteHalf<'_>>,
        mut stderr: pipe::Sender,
    ) -> io::Result<()> {
        let provider = self.provider.wait().await;
        send(stand_in, Order::Follow(provider.id.pid)).await?;
        let mut log = provider.log.lock().await;
        while let Some(text) = log.recv().await {
            stderr.write_all(text.as_bytes()).await?;
        }
        // The engine is to hear why, which it would not once the stand-in is gone.
        if provider.link().await.is_err() {
            pending::<()>().await;
        }
        self.is_used.store(true, Relaxed);
        Ok(())
    }

    /// Returns when the engine has released the instance.
    async fn serve(self: &Arc<Self>, listener: UnixListener) -> io::Result<()> {
        while !self.is_released.load(Relaxed) {
            let (engine, _) = listener.accept().await?;
            let answer = service_fn(|request| {
                let instance = Arc::clone(self);
                async move {
                    let answer = instance.answer(request).await;
                    Ok::<_, Infallible>(answer.unwrap_or_else(Reply::into_response))
                }
            });
            let mut server = http2::Builder::new(TokioExecutor::new());
            let server = server.max_concurrent_streams(None);
            let mut connection = pin!(server.serve_connection(TokioIo::new(engine), answer));
            let served = self.stepped_aside.run_until_cancelled(connection.as_mut());
            if served.await.is_none() {
                // The engine finishes its open calls here, and connects again for the next.
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        }
        Ok(())
    }

    /// `Err` is any reply of the host's own.
    async fn answer(&self, request: Request<Incoming>) -> Result<Response<Body>, Reply> {
        let path = request.uri().path();
        if let Some(question) = Question::of(path) {
            request.into_body().collect().await?;
            return Err(self.schema(question).await?);
        }
        let method = path.rsplit('/').next().unwrap_or_default();
        let is_unused = !self.is_used.load(Relaxed);
        match path {
            BROKER => return Err(Reply::error(Code::Unimplemented, "")),
            STDIO => _ = self.provider.wait().await,
            SHUTDOWN if is_unused => {
                self.is_released.store(true, Relaxed);
                request.into_body().collect().await?;
                return Err(Reply::empty());
            }
            _ if WITHOUT_TRACE.iter().any(|it| method.starts_with(it)) => {}
            _ if is_unused => {
                let link = self.link().await?;
                self.is_used.store(true, Relaxed);
                // If that fails, the calls go on passing through here.
                let _ = self.step_aside(link);
            }
            _ => {}
        }
        let mut client = self.link().await?.client.clone();
        let response = client.send_request(request.map(BodyExt::boxed)).await?;
        Ok(response.map(BodyExt::boxed))
    }

    async fn schema(&self, question: Question) -> Result<Reply, Reply> {
        let Pool {
            schemas, launch, ..
        } = &*self.pool;
        if let Some(known) = schemas.known(question).filter(|_| self.is_foreseen) {
            return Ok(known);
        }
        let keep = launch.keeps_schema && self.is_foreseen;
        Ok(schemas
            .ask(launch, question, self.link().await?, keep)
            .await)
    }

    async fn link(&self) -> Result<&Link, Reply> {
        let failure = |cause: &dyn std::fmt::Display| {
            let text = format!("{} did not start: {cause}", self.pool.launch.address);
            Reply::error(Code::Internal, &text)
        };
        if !self.provider.initialized() {
            let taken = self.pool.take(&self.setting);
            let _ = self.provider.set(taken.map_err(|error| failure(&error))?);
        }
        let link = self.provider.wait().await.link().await;
        link.map_err(|cause| failure(cause))
    }

    /// Makes the instance's socket a link to the provider's. Open connections stay.
    fn step_aside(&self, link: &Link) -> io::Result<()> {
        if let Some(target) = &link.plain_socket {
            let new = self.socket.with_added_extension("new");
            fs_err::os::unix::fs::symlink(target, &new)?;
            fs_err::rename(new, &self.socket)?;
            self.stepped_aside.cancel();
        }
        Ok(())
    }
}

async fn send(stand_in: &Mutex<WriteHalf<'_>>, order: Order) -> io::Result<()> {
    let mut line = serde_json::to_vec(&order)?;
    line.push(b'\n');
    stand_in.lock().await.write_all(&line).await
}
