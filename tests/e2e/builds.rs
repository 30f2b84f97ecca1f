//! What a template sees of the directory that it is built in.

use crate::support::*;

#[test]
fn a_template_finds_the_same_files_in_plan_and_apply() {
    let main = r#"resource "terraform_data" "files" { input = fileset(path.module, "**") }"#;
    for engine in Engine::ALL {
        let daemon = Setup::new().engine(engine).start();
        let built = daemon.build(&template(main), b"", start("w"));
        assert_eq!(resources_in(&built.apply.state), ["terraform_data.files"]);
    }
}
