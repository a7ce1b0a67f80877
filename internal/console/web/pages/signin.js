// Asks for a password or a token, and keeps it for this tab once the node has taken it.

/** @import {Caller} from "../types.js" */
import { call, keepCredentials } from "../api.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { outcome } from "../parts/widgets.js";
import { Task } from "../remote.js";
import { focus } from "../screen.js";

const signingIn = new Task();
let withToken = false;

/** @param {FormData} form */
function authorizationOf(form) {
  const field = (/** @type {string} */ name) => String(form.get(name));
  if (!withToken) return `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${field("user")}:${field("password")}`)))}`;
  const token = field("token").trim();
  if (/[^!-~]/.test(token)) throw new Error("A token has no spaces, and only ASCII characters. Paste the token alone.");
  return `Bearer ${token}`;
}

/** @param {SubmitEvent & {target: HTMLFormElement}} event */
function submit(event) {
  event.preventDefault();
  void signingIn.run(async () => {
    const authorization = authorizationOf(new FormData(event.target));
    /** @type {Caller} */
    const caller = await (await call("whoami", { authorization })).json();
    if (!caller.role) throw new Error(withToken ? "The token is wrong." : "The user name or the password is wrong.");
    keepCredentials(authorization);
    live.caller = caller;
    return "";
  });
}

function switchMethod() {
  withToken = !withToken;
  signingIn.message = "";
  focus("input");
}

/**
 * @param {string} label
 * @param {{name: string, type: string, autocomplete: string, autofocus?: boolean}} props
 */
const input = (label, props) => h("label", { key: props.name }, label, h("input", { ...props, required: true, autocapitalize: "off" }));

export function signInPage() {
  const exposed = !isSecureContext;
  return h(
    "main.signin",
    {},
    h(
      "form",
      { onsubmit: submit },
      h("img", { src: "icon.svg", alt: "", width: 36, height: 36 }),
      h("h1", {}, "Sign in to tarn"),
      h("p.quiet", {}, location.host),
      withToken
        ? [input("Token", { name: "token", type: "password", autocomplete: "off" }), false]
        : [
            input("User", { name: "user", type: "text", autocomplete: "username", autofocus: true }),
            input("Password", { name: "password", type: "password", autocomplete: "current-password" }),
          ],
      exposed && h("p.caution", {}, "This connection has no TLS, so others on the network can read what you type."),
      outcome(signingIn),
      h("button.primary", { type: "submit" }, "Sign in"),
      h("button.plain", { type: "button", onclick: switchMethod }, withToken ? "Use a password" : "Use a token"),
    ),
  );
}
