//! A session as its client holds it: one call or, for a run, one after another.

use std::{
    error::Error,
    thread,
    time::{Duration, Instant},
};

use tonic::Code;

use crate::{
    DEADLINE, admin,
    call::Call,
    report::Ending,
    site::Site,
    support::{AcknowledgeRequest, AttachRequest, Config, Request, proto::Response},
};

pub struct Session<'a> {
    site: &'a Site,
    /// The daemon that got its Config.
    home: usize,
    pub call: Call,
    /// Empty for a plain session.
    run_id: String,
    /// Those that a run counts.
    requests: Vec<Request>,
    has_acknowledged: bool,
    is_closed: bool,
    after: i64,
}

impl<'a> Session<'a> {
    pub fn open(site: &'a Site, home: usize, config: Config) -> Result<Self, Ending> {
        let (run_id, config) = (config.run_id.clone(), Request::Config(config));
        Ok(Self {
            call: call(site, home, &config)?,
            site,
            home,
            run_id,
            requests: vec![config],
            has_acknowledged: false,
            is_closed: false,
            after: 0,
        })
    }

    pub fn is_run(&self) -> bool {
        !self.run_id.is_empty()
    }

    pub fn ask(&mut self, request: Request) {
        self.requests.push(request.clone());
        self.call.send(request);
    }

    pub fn acknowledge(&mut self) {
        self.has_acknowledged = true;
        self.call.send(Request::Acknowledge(AcknowledgeRequest {}));
    }

    pub fn close_sending(&mut self) {
        self.is_closed = true;
        self.call.close_sending();
    }

    /// The next response, the end of the session, or `None` if the time comes first.
    pub fn read(&mut self, until: Instant) -> Option<Result<Option<Response>, Ending>> {
        loop {
            let status = match self.call.read(until)? {
                Ok(response) => {
                    self.after = response.as_ref().map_or(self.after, |it| it.sequence);
                    return Some(Ok(response));
                }
                Err(status) => status,
            };
            // A status that the daemon sent has no source.
            let is_lost = status.source().is_some();
            let is_passing =
                is_lost || matches!(status.code(), Code::Unavailable | Code::AlreadyExists);
            let carried_on = match status.message().to_owned() {
                _ if is_passing && self.is_run() => self.attach_again(),
                why if is_lost => Err(Ending::Broken(why)),
                why => Err(Ending::Failed(why)),
            };
            if let Err(ending) = carried_on {
                return Some(Err(ending));
            }
            if Instant::now() >= until {
                return None;
            }
        }
    }

    /// Drops the call without a word. Once the run has its Apply, the next goes to the other daemon.
    pub fn attach_again(&mut self) -> Result<(), Ending> {
        let attach = Request::Attach(AttachRequest {
            run_id: self.run_id.clone(),
            after_sequence: self.after,
        });
        let run = admin::run(&self.site.replicas[self.home].daemon(), &self.run_id);
        let (first, received) = match run {
            Ok(run) => (&attach, run.requests as usize),
            Err(status) if status.code() == Code::NotFound && self.after == 0 => {
                (&self.requests[0], 1)
            }
            Err(status) => return Err(Ending::Failed(status.message().into())),
        };
        let (has, lacks) = self.requests.split_at(received.min(self.requests.len()));
        let moves = matches!(has.last(), Some(Request::Apply(_)));
        self.call = call(self.site, self.home ^ usize::from(moves), first)?;
        lacks.iter().for_each(|it| self.call.send(it.clone()));
        if self.has_acknowledged {
            self.acknowledge();
        }
        if self.is_closed {
            self.call.close_sending();
        }
        Ok(())
    }

    /// A run would hold its workspace until it expires.
    pub fn give_up(&self) {
        if self.is_run() {
            admin::cancel_run(&self.site.replicas[self.home].daemon(), &self.run_id);
        }
    }
}

fn call(site: &Site, replica: usize, first: &Request) -> Result<Call, Ending> {
    let deadline = Instant::now() + DEADLINE;
    while Instant::now() < deadline {
        if let Some(call) = Call::open(&site.replicas[replica].socket, first.clone()) {
            return Ok(call);
        }
        thread::sleep(Duration::from_millis(50));
    }
    Err(Ending::Hung)
}
