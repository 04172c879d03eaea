use std::process::Command;

use crate::support::{exits, refused, shaderfarm, text};

#[test]
fn bash_completes_the_options_of_a_subcommand() {
    let folder = tempfile::tempdir().unwrap();
    let script = text(&mut shaderfarm(&["completions", "bash"]));
    std::fs::write(folder.path().join("script"), script).unwrap();
    let session = ". ./script; COMP_WORDS=(shaderfarm run --no-r); COMP_CWORD=2
        _shaderfarm shaderfarm --no-r run; echo ${COMPREPLY[@]}";
    let mut bash = Command::new("bash");
    bash.args(["-c", session]).current_dir(&folder);
    assert_eq!(text(&mut bash), "--no-reduce\n");
}

#[test]
fn nested_commands_get_man_pages_too() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = shaderfarm(&["man", "--out", "man/man1"]);
    exits(command.current_dir(&folder), 0);
    let page = folder.path().join("man/man1/shaderfarm-campaign-start.1");
    let text = std::fs::read_to_string(&page).unwrap();
    assert!(text.contains(r"\-\-duration"), "{text}");
    refused(shaderfarm(&["man", "--out"]).arg(page), &["cannot write"]);
}
