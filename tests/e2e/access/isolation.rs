//! What a template's commands can read of the processes above them.

use super::*;

#[test]
fn a_template_cannot_read_the_environment_or_memory_of_the_daemon_or_its_monitor() {
    let daemon = Setup::new()
        .unprivileged()
        .env("CODER_CANARY", "tweet-tweet")
        .start();
    let probe = format!(
        r#"
        look() {{
          for file in environ maps; do
            if cat "/proc/$2/$file" >/dev/null 2>&1; then seen=open; else seen=closed; fi
            [ -e "/proc/$2/$file" ] && echo "$1 $file $seen"
          done
        }}
        look engine $PPID
        look monitor "$(sed -n 's/^PPid:\s*//p' /proc/$PPID/status)"
        look daemon {0}
        (: </proc/{0}/mem) 2>/dev/null || echo "daemon mem closed"
        env"#,
        daemon.pid()
    );
    let main = r#"resource "terraform_data" "a" {
      provisioner "local-exec" { command = ". ./probe.sh" }
    }"#;
    let files = archive(&[("main.tf", main), ("probe.sh", &probe)]);
    let text = daemon.build(&files, b"", start("w")).text();
    // The engine shows that the probe does read a process that allows it.
    assert_contains(&text, "engine environ open");
    for closed in [
        "monitor environ",
        "monitor maps",
        "daemon environ",
        "daemon maps",
        "daemon mem",
    ] {
        assert_contains(&text, &format!("{closed} closed"));
    }
    assert!(!text.contains("tweet-tweet"));
}
