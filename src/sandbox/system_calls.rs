//! The seccomp filter: what a process can do to others of its user that Landlock does not govern.

use std::{collections::BTreeMap, env::consts::ARCH, io};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// The keyrings belong to the user, and so to all sessions.
const KEYRINGS: [libc::c_long; 3] = [libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key];

const IOPRIO_WHO_PROCESS: u64 = 1;

/// Each call, and the first arguments with which it concerns the caller alone.
const ONLY_ON_ITSELF: [(libc::c_long, &[u64]); 7] = [
    (libc::SYS_ioprio_set, &[IOPRIO_WHO_PROCESS, 0]),
    (libc::SYS_prlimit64, &[0]),
    (libc::SYS_sched_setaffinity, &[0]),
    (libc::SYS_sched_setattr, &[0]),
    (libc::SYS_sched_setparam, &[0]),
    (libc::SYS_sched_setscheduler, &[0]),
    (libc::SYS_setpriority, &[libc::PRIO_PROCESS as u64, 0]),
];

/// With this bit, an x86-64 kernel may take the same calls under other numbers.
const X32: libc::c_long = 1 << 30;

pub fn filter() -> io::Result<BpfProgram> {
    compile().map_err(io::Error::other)
}

fn compile() -> Result<BpfProgram, BackendError> {
    let differs = |(index, &own): (u8, &u64)| {
        let condition =
            SeccompCondition::new(index, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, own);
        SeccompRule::new(vec![condition?])
    };
    let mut refused = BTreeMap::new();
    let always = KEYRINGS.map(|call| (call, &[][..]));
    for (call, own) in ONLY_ON_ITSELF.into_iter().chain(always) {
        let rules: Vec<_> = (0..).zip(own).map(differs).collect::<Result<_, _>>()?;
        refused.extend([(call, rules), (call | X32, Vec::new())]);
    }
    let refusal = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    SeccompFilter::new(refused, SeccompAction::Allow, refusal, ARCH.try_into()?)?.try_into()
}
