//! Replaces a file so that it is always either the old one or the whole new one.

use crate::error::{Error, Result};
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::path::Path;

/// `write` fills a new file in the same folder, which then takes the name.
pub fn replace(path: &Path, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    let failed = |error| Error::io(format!("cannot save to {}", path.display()), &error);
    // A link stays one, and its target is replaced.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(failed)?;
    let old = fs::metadata(&path).ok();
    let (Some(folder), true) = (path.parent(), old.as_ref().is_none_or(fs::Metadata::is_file))
    else {
        return Err(Error::invalid(format!(
            "{} is no regular file. Name one, or save to a writer",
            path.display()
        )));
    };
    let temporary = folder.join(format!("cuheap-{:016x}.part", RandomState::new().hash_one(())));
    let file = File::create_new(&temporary).map_err(failed)?;
    let finish = || {
        old.map_or(Ok(()), |old| file.set_permissions(old.permissions())).map_err(failed)?;
        write(&file)?;
        file.sync_all().and_then(|()| fs::rename(&temporary, &path)).map_err(failed)
    };
    finish().inspect_err(|_| _ = fs::remove_file(&temporary))?;
    // The new file is whole by now. This only makes its name outlast a loss of power, where it can.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}
