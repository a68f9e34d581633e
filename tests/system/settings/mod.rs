//! What each setting really does, and the page that lists them.

mod processes;
mod simulated;

use std::fs;
use std::path::Path;

use twinrail::settings::{self, Setting, Settings};

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

#[test]
fn the_page_lists_every_setting_as_the_code_has_it() {
    let row = |Setting { name, value, meaning }| {
        let mark = if Settings::AGREED.contains(&name) { " \\*" } else { "" };
        let default = if value.is_empty() { "empty".into() } else { format!("`{value}`") };
        format!("| `{name}`{mark} | {default} | {meaning} |\n")
    };
    let rows: String = Settings::default().list().into_iter().map(row).collect();
    let table = format!("| Setting | Default | Meaning |\n|---|---|---|\n{rows}\n");
    assert!(read("../docs/settings.md").contains(&table), "docs/settings.md should have this table:\n\n{table}");
}

#[test]
fn the_page_maps_other_libraries_parameters_to_settings_that_exist() {
    let (page, all) = (read("../docs/settings.md"), Settings::default().list());
    let (_, table) = page.split_once("| There | Parameter | Here |").unwrap();
    let ours = table.lines().filter_map(|row| row.split('|').nth(3));
    let named: Vec<_> = ours.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    assert!(named.len() > 20);
    for name in named {
        assert!(all.iter().any(|setting| setting.name == name), "there is no setting `{name}`");
    }
}

/// Keeps a setting from being added with nothing to show that it works.
#[test]
fn some_test_changes_each_setting() {
    let folders = ["system/settings", "system/observing", "system/launching"];
    let files =
        folders.iter().flat_map(|folder| Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap());
    let tests: String = files.map(|file| read(file.unwrap().path())).collect();
    for Setting { name, .. } in Settings::default().list() {
        let spellings = [format!("{name}="), format!("set(\"{name}\""), settings::variable(name)];
        assert!(spellings.iter().any(|spelling| tests.contains(spelling)), "no test changes `{name}`");
    }
}
