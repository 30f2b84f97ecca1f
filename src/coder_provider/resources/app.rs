//! `coder_app`.

use uuid::Uuid;

use super::{
    attributes::Attributes,
    error::{ConvertError, is_slug, require_distinct},
    inventory::{Inventory, Object},
};
use crate::proto::{App, AppOpenIn, AppSharingLevel, Healthcheck};

/// Slugs are checked for all apps, also for those of an agent that is not running.
pub fn all<'a>(inventory: &'a Inventory) -> Result<Vec<(&'a Object<'a>, App)>, ConvertError> {
    let mut apps = Vec::new();
    for object in inventory.of_type("coder_app") {
        let app = object.attributes()?;
        // An app whose slug is not yet known is left out. Providers that have no slugs at all are
        // older than `external`.
        if app.has("slug") || !app.has("external") {
            apps.push((object, convert(&app)?));
        }
    }
    let slugs = apps
        .iter()
        .map(|(it, app)| (&it.instance.address, &app.slug));
    require_distinct("app slug", slugs)?;
    Ok(apps)
}

fn convert(app: &Attributes) -> Result<App, ConvertError> {
    let slug = app.text_or("slug", &app.instance.name)?;
    if !is_slug(&slug) {
        let address = app.instance.address.clone();
        return Err(ConvertError::AppSlug { slug, address });
    }
    let open_in = match app.text("open_in")?.to_ascii_lowercase().as_str() {
        "tab" => AppOpenIn::Tab,
        _ => AppOpenIn::SlimWindow,
    };
    let sharing_level = match app.text("share")?.to_ascii_lowercase().as_str() {
        "authenticated" => AppSharingLevel::Authenticated,
        "public" => AppSharingLevel::Public,
        _ => AppSharingLevel::Owner,
    };
    Ok(App {
        id: app.text_or("id", &Uuid::new_v4().to_string())?,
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
        sharing_level: sharing_level.into(),
        open_in: open_in.into(),
        healthcheck: app.first_block("healthcheck", healthcheck)?,
    })
}

fn healthcheck(block: &Attributes) -> Result<Healthcheck, ConvertError> {
    Ok(Healthcheck {
        url: block.text("url")?,
        interval: block.int32("interval")?,
        threshold: block.int32("threshold")?,
    })
}
