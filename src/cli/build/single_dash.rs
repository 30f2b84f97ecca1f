//! Terraform's users write a flag with one dash, as in `-var-file=prod.tfvars`.

use std::ffi::OsString;

const COMMANDS: [&str; 5] = ["plan", "apply", "destroy", "output", "unlock"];

/// Gives each such flag its second dash. The arguments begin with the program's name.
pub fn translate(mut args: Vec<OsString>) -> Vec<OsString> {
    if let [_, command, rest @ ..] = &mut args[..]
        && COMMANDS.iter().any(|name| command == name)
    {
        let flags = rest.iter_mut().take_while(|arg| *arg != "--");
        for flag in flags.filter(|arg| is_long(arg.as_encoded_bytes())) {
            *flag = OsString::from_iter(["-".as_ref(), flag.as_os_str()]);
        }
    }
    args
}

/// Two letters may be two short flags.
fn is_long(arg: &[u8]) -> bool {
    let name = arg.split(|&byte| byte == b'=').next();
    matches!(name, Some([b'-', b'a'..=b'z', _, _, ..]))
}
