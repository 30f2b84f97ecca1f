//! `coder_app`.

use std::collections::HashMap;

use uuid::Uuid;

use super::{
    attributes::Attributes,
    error::{ConvertError, is_slug},
    inventory::{Inventory, Object},
};
use crate::proto::{App, AppOpenIn, AppSharingLevel, Healthcheck};

/// Slugs are checked for all apps, also for those of an agent that is not running.
pub fn all<'a>(inventory: &'a Inventory) -> Result<Vec<(&'a Object<'a>, App)>, ConvertError> {
    let apps = inventory.convert("coder_app", convert)?;
    let mut seen = HashMap::new();
    for (object, App { slug, .. }) in &apps {
        let address = &object.instance.address;
        if !is_slug(slug) {
            return Err(ConvertError::AppSlug {
                slug: slug.clone(),
                address: address.clone(),
            });
        }
        if let Some(first) = seen.insert(slug, address) {
            return Err(ConvertError::DuplicateApp {
                slug: slug.clone(),
                first: first.clone(),
                second: address.clone(),
            });
        }
    }
    Ok(apps)
}

fn convert(object: &Object, app: &Attributes) -> Result<App, ConvertError> {
    let slug = app.text_or("slug", &object.instance.name)?;
    let id = Some(app.text("id")?).filter(|id| !id.is_empty());
    Ok(App {
        id: id.unwrap_or_else(|| Uuid::new_v4().to_string()),
        // Old providers call the display name `name`.
        display_name: app.text_or("display_name", &app.text_or("name", &slug)?)?,
        slug,
        command: app.text("command")?,
        url: app.text("url")?,
        icon: app.text("icon")?,
        external: app.flag("external")?,
        subdomain: app.flag("subdomain")?,
        order: app.int64("order")?,
        group: app.text("group")?,
        hidden: app.flag("hidden")?,
        tooltip: app.text("tooltip")?,
        sharing_level: sharing_level(&app.text("share")?).into(),
        open_in: open_in(&app.text("open_in")?).into(),
        healthcheck: app.first_block("healthcheck", healthcheck)?,
    })
}

fn sharing_level(share: &str) -> AppSharingLevel {
    match share.to_ascii_lowercase().as_str() {
        "authenticated" => AppSharingLevel::Authenticated,
        "public" => AppSharingLevel::Public,
        _ => AppSharingLevel::Owner,
    }
}

fn open_in(target: &str) -> AppOpenIn {
    if target.eq_ignore_ascii_case("tab") {
        AppOpenIn::Tab
    } else {
        AppOpenIn::SlimWindow
    }
}

fn healthcheck(block: &Attributes) -> Result<Healthcheck, ConvertError> {
    Ok(Healthcheck {
        url: block.text("url")?,
        interval: block.int32("interval")?,
        threshold: block.int32("threshold")?,
    })
}
