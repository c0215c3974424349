// Use the dark theme at night, whatever the device's setting. This runs before the first paint, to avoid a white flash.
document.documentElement.classList.toggle("night", new Date().getHours() >= 20 || new Date().getHours() < 7);
